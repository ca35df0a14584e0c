# Sort an array by swaps.
model:
  search:
    max_rules: 8
data:
  class_path: lfir.datamodules.SortingData
  init_args:
    sizes: [4, 12]
