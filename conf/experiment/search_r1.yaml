# @package _global_
# Search-R1 with SmolLM2-135M, on the world, on two cores.
defaults:
  - override /method: search_r1
  - override /planner: chat
  - override /reward: outcome
  - override /algorithm: grpo
  - override /runtime: inline
  - _self_

name: search_r1
method:
  agent: {passages: 1, max_new_tokens: 96}
planner:
  sft: {epochs: 3, batch_size: 4, decay: true, validations_per_epoch: 0, optimizer: {learning_rate: 3.0e-4, micro_batch_tokens: 1536}}
rl:
  questions: 16
  decay: true
  validate_every: 0
  optimizer: {learning_rate: 6.0e-5, micro_batch_tokens: 1024}
