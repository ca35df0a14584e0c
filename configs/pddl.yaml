# Plans for a PDDL domain. Add --data.domain, --data.problems and --data.plans.
trainer:
  max_epochs: 8  # Imitating the plans only gives practice its start.
model:
  search:
    max_rules: 25
    max_nodes: 14
    max_steps: 2500
    proposals: 64
    patience: 8
data:
  class_path: lfir.datamodules.PddlData
