# lightning.pytorch==2.6.6
seed_everything: 0
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: 2
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: 1
  enable_checkpointing: null
  enable_progress_bar: null
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: false
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
model:
  trajectory_reader:
    class_path: lfir.generator.GruReader
    init_args:
      width: 4
      blocks: 2
  ast_reader:
    class_path: lfir.generator.TreeAstReader
    init_args:
      width: 4
      heads: 1
      blocks: 1
  decoder:
    class_path: lfir.generator.PathDecoder
    init_args:
      width: 4
      heads: 1
      blocks: 1
  objective:
    class_path: lfir.irl.objectives.Likelihood
    init_args:
      l2: 0.05
  search:
    max_rules: 8
    max_nodes: 12
    penalty: 1.0
    forbid: []
    scaled: true
    proposals: 32
    edits: 60
    patience: 8
    max_steps: 60000
  rules: null
  discover: true
  anchor_action: null
  discount: null
  temperature: 1.0
  refits: 0
  uniform: false
  pretrained: null
  learning_rate: 0.003
  entropy_weight: 0.2
data:
  class_path: lfir.datamodules.SortingData
  init_args:
    steps: 120
    sizes:
    - 3
    - 5
    noise: 0.05
    test_sizes:
    - 6
    test_problems: 5
