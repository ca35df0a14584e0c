# Scores every bundled backbone at one pretraining budget: wandb sweep docs/sweep.yaml
method: grid
metric:
  name: benchmark/share_10
  goal: maximize
parameters:
  config:
    values:
      - benchmark  # The default backbone.
      - backbones/transformer
      - backbones/gru
      - backbones/sequential_ast
      - backbones/mlp_decoder
      - backbones/paper
  seed_everything:
    values: [0, 1, 2]
command:
  - lfir
  - benchmark
  - --config=wandb
  - --data.cache_dir=runs/tasks
  - ${args}
