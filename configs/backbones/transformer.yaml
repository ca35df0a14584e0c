# A plain Transformer reads the trajectory.
model:
  trajectory_reader:
    class_path: lfir.generator.TransformerReader
