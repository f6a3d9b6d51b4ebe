# @package _global_
# Every stage in about a minute. It checks the plumbing; its scores mean nothing.
defaults:
  - override /data: small_world
  - _self_

name: smoke
planner:
  max_new_tokens: 40
  sft: {epochs: 2, share: 1.0, validations_per_epoch: 0}
executor:
  check_steps: 6
  sft: {epochs: 1, share: 0.1, validations_per_epoch: 0}
rl: {steps: 8, questions: 2, samples: 4, execute_share: 1.0, validate_every: 0}
runtime: {checkpoint_every: 2}
