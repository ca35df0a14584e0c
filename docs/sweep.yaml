# wandb sweep docs/sweep.yaml
method: grid
metric:
  name: val/log_loss
  goal: minimize
parameters:
  model.trajectory_reader:
    values:
      - lfir.generator.GatedReader
      - lfir.generator.TransformerReader
      - lfir.generator.GruReader
  model.learning_rate:
    values: [0.001, 0.003]
  seed_everything:
    values: [0, 1, 2]
command:
  - lfir
  - fit
  - --config=blocksworld
  - --config=wandb
  - ${args}
