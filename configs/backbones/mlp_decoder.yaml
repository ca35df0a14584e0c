# Dense layers decode, without attention.
model:
  decoder:
    class_path: lfir.generator.MlpDecoder
