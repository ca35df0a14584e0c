# An agent's episodes, as a Minari dataset or D4RL's arrays. Add --data.path.
model:
  people: same
  objective:
    class_path: lfir.irl.objectives.Likelihood
    init_args:
      l2: 1.0e-6  # An agent may never stray, so that its weights have to be vast.
data:
  class_path: lfir.datamodules.TrajectoriesData
