# Log the config, curves and rules to Weights & Biases.
trainer:
  logger:
    class_path: lightning.pytorch.loggers.WandbLogger
    init_args:
      project: lfir
