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
    class_path: lfir.generator.GatedReader
    init_args:
      width: 4
      heads: 1
      blocks: 1
      causal: false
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
  search: null
  rules: start.txt
  discover: true
  anchor_action: idle
  discount: 0.9
  temperature: 1.0
  refits: 0
  uniform: false
  pretrained: null
  learning_rate: 0.003
  entropy_weight: 0.2
  people: own
  people_reader: null
  reward_about: auto
  drift: true
data:
  class_path: lfir.datamodules.TableData
  init_args:
    path: log.csv
    episode: machine
    action: action
    time: day
    group: null
    ignore: null
    categorical: null
    keep: null
    predicates:
      worn: wear > 6
    legal: null
    missing: null
    decimal: null
    time_format: null
    time_unit: null
    validation: 0.15
    test: 0.15
    split_seed: 0
    subgroups: null
    later_from: null
    later_column: null
    terminal: null
    state: null
    transitions: null
    outcomes: null
    history: true
    weight: null
    test_path: null
    alternative: null
    attributes: null
    folds: 0
    inputs: null
    numeric: null
    test_renumbered: false
optimizer: null
lr_scheduler: null
