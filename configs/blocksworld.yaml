# Restack blocks into goal towers. Eleven blocks and the ground make 12 objects.
model:
  search:
    max_rules: 8
data:
  class_path: lfir.datamodules.BlocksWorldData
  init_args:
    sizes: [4, 11]
