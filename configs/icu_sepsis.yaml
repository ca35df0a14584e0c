# Fluids and vasopressors in the ICU-Sepsis MDP. Needs: pip install icu-sepsis
trainer:
  max_epochs: 24
model:
  anchor_action: fluid0_vaso0
  discount: 0.99
  search:
    max_rules: 60
    max_nodes: 4
data:
  class_path: lfir.datamodules.IcuSepsisData
  init_args:
    admissible: true
