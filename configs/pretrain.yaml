# For `lfir pretrain`. With no overlay, this makes the weights that every fit starts from.
trainer:
  max_epochs: 4
  accumulate_grad_batches: 4
  gradient_clip_val: 5
data:
  class_path: lfir.datamodules.GeneratedData
  init_args:
    tasks: 6000
