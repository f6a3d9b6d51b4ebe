# @package _global_
# APEX-Searcher with Qwen2.5-3B on 8 GPUs. docs/cluster.md has the memory budget, and says which settings are the paper's.
defaults:
  - qwen
  - ablation
  - override /planner: few_shot
  - override /reward: apex
  - _self_

name: apex_3b
planner:
  sft: {epochs: 0}  # as in the paper, RL starts from the instruct model
rl:
  steps: 60  # three passes over the questions
  max_questions: 10473
  questions: 512
  samples: 8
  optimizer: {learning_rate: 5.0e-6}
