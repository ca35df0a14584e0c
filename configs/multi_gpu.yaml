# Every GPU of this machine. Add --trainer.num_nodes for more, and 16-mixed for older cards.
trainer:
  accelerator: gpu
  devices: -1
  strategy: ddp
  precision: bf16-mixed
