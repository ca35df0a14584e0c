# Any relational log in JSON Lines. Add --data.path.
model:
  search:
    max_rules: 25
    max_total_nodes: 110
data:
  class_path: lfir.datamodules.FactsData
