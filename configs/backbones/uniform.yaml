# The control: trees come from the grammar alone, and nothing is learned.
model:
  uniform: true
