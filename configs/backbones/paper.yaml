# The size of TreeGen (Sun et al., 2020), whose architecture the paper uses.
model:
  learning_rate: 0.0003
  trajectory_reader:
    class_path: lfir.generator.GatedReader
    init_args: {width: 256, heads: 8, blocks: 5}
  ast_reader:
    class_path: lfir.generator.TreeAstReader
    init_args: {width: 256, heads: 8, blocks: 4}
  decoder:
    class_path: lfir.generator.PathDecoder
    init_args: {width: 256, heads: 8, blocks: 4}
