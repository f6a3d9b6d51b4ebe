# @package _global_
# DAPO's asymmetric clip, which leaves unlikely tokens more room to rise.
defaults:
  - grpo
  - _self_

rl: {clip_high: 0.28, updates_per_batch: 2}
