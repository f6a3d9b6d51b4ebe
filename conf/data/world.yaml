# @package _global_
data:
  _target_: envs.datasets.World
  train_size: 1200
  val_size: 48
  eval_size: 160
  seed: 0  # of the world alone: runs with different `seed` answer the same questions

# The world has labels without end. These shares keep a run under ten minutes on two cores.
planner: {sft: {share: 0.1}}
executor: {sft: {share: 0.08}}
rl: {execute_share: 0.1}
