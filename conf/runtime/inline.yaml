ray: false
pool:
  _target_: envs.InlinePool
device: auto  # of the planner and the executor: auto, cpu or cuda
checkpoint_every: 10  # RL steps
sft_checkpoint_every: 100
keep_checkpoints: 2
