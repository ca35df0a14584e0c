# Walk a shortest path to a target node.
model:
  search:
    max_rules: 8
data:
  class_path: lfir.datamodules.PathData
  init_args:
    sizes: [8, 12]
