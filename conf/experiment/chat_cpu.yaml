# @package _global_
# SmolLM2-135M at both levels, on the world, on two cores.
defaults:
  - override /planner: chat
  - override /executor: chat
  - override /runtime: inline
  - _self_

name: chat_cpu
planner:
  sft: {epochs: 6, decay: true, validations_per_epoch: 0, optimizer: {learning_rate: 3.0e-4}}
executor:
  sft: {optimizer: {learning_rate: 2.0e-4}}
rl:
  optimizer: {learning_rate: 1.0e-4}
