# @package _global_
# GSPO: one ratio for a whole plan, in a far narrower clip.
defaults:
  - grpo
  - _self_

rl: {ratio: sequence, average: sequence, clip: 3.0e-4, clip_high: 4.0e-4, updates_per_batch: 2}
