model:
  search: {max_rules: 3, patience: 2}
data:
  class_path: lfir.datamodules.SimulatorData
  init_args:
    simulator: examples.lamps.Lamps
    steps: 600
    sizes: [3, 7]
    test_sizes: [20]
    test_problems: 50
