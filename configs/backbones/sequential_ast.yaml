# The partial tree is read as a sequence, without tree convolution.
model:
  ast_reader:
    class_path: lfir.generator.GruAstReader
