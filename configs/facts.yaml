# Any relational log in JSON Lines. Add --data.path.
model:
  search:
    max_rules: 25
data:
  class_path: lfir.datamodules.FactsData
