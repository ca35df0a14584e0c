# Plans for a PDDL domain. Add --data.domain, --data.problems and --data.plans.
model:
  search:
    max_rules: 25
    max_nodes: 14
    max_steps: 2500
    proposals: 64
data:
  class_path: lfir.datamodules.PddlData
