# @package _global_
# Every stage at a tiny size. It checks that the code runs, and its scores mean nothing.
defaults:
  - override /data: small_world
  - _self_

name: smoke
planner:
  max_new_tokens: 32
  sft: {epochs: 1, share: 0.5, batch_size: 4, validations_per_epoch: 0}
executor:
  max_new_tokens: 12
  check_steps: 4
  composer_questions: 4
  sft: {epochs: 1, share: 0.1, validations_per_epoch: 0}
rl: {steps: 2, questions: 2, samples: 4, validate_every: 0}
runtime: {checkpoint_every: 2}
