# Recover what a step and a toll cost from a soft-optimal traveller's routes.
model:
  discount: 1.0
  search:
    max_rules: 8
data:
  class_path: lfir.datamodules.TollRoadsData
  init_args:
    sizes: [8, 12]
    noise: 0.0
    test_sizes: [10]
