"""Random tasks with planted rules, on which the generator is pretrained."""
