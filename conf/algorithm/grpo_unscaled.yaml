# @package _global_
# GRPO without the division by the group's spread, which makes a slight change of wording count like a missing step.
defaults:
  - grpo
  - _self_

rl: {scale_advantages: false}
