ray: false
pool:
  _target_: envs.InlinePool
device: auto  # of the planner and the executor: auto, cpu or cuda
precision: auto  # bfloat16 on a GPU that has it, and else float32. Trained weights are always kept in float32
checkpoint_every: 10  # RL steps
sft_checkpoint_every: 100
keep_checkpoints: 2
