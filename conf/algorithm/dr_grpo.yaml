# @package _global_
# Dr. GRPO: no division by the group's spread, nor by the number of tokens sampled.
defaults:
  - grpo
  - _self_

rl: {scale_advantages: false, average: constant}
