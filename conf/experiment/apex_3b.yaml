# @package _global_
# APEX-Searcher with Qwen2.5-3B on 8 GPUs. docs/cluster.md has the memory budget, and says which settings are the paper's.
defaults:
  - qwen
  - override /reward: apex
  - _self_

name: apex_3b
rl:
  steps: 60  # three passes over the questions
  max_questions: 10473
  questions: 512
  samples: 8
  optimizer: {learning_rate: 5.0e-6}
