# One node with 8 GPUs, of a Ray cluster that is up.
defaults:
  - ray
  - _self_

address: auto
train_workers: 4
strategy: fsdp
activation_checkpointing: true
engines: 1
pool: {actors: 3}
placement: apart
