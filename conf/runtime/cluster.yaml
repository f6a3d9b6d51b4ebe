# One node with 8 GPUs, of a Ray cluster that is up. Every GPU samples, executes and trains in turn.
defaults:
  - ray
  - _self_

address: auto
train_workers: 8
strategy: fsdp
activation_checkpointing: true
engines: ${per:${.train_workers},${.tensor_parallel}}
pool: {actors: "${..engines}"}
keep_checkpoints: 1
