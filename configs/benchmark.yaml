# What `lfir benchmark` starts from: a pretraining budget that every backbone gets alike.
trainer:
  max_epochs: 4
  accumulate_grad_batches: 2
  gradient_clip_val: 5
data:
  class_path: lfir.datamodules.GeneratedData
  init_args:
    tasks: 500
    validation_tasks: 50
