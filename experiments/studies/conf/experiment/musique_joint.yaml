# @package _global_
# Joint RL with musique_table's model, retriever and lessons.
defaults:
  - joint
  - musique_table
  - _self_

name: musique_joint
planner:
  sft: {validations_per_epoch: 0, optimizer: {learning_rate: 5.0e-4}}
rl:  # as tuned on the world. The temperature and the balanced groups are musique_table's, as for our planner
  steps: 40
  questions: 30
  samples: 6
  scale_advantages: true
  validate_every: 20
  optimizer: {learning_rate: 1.0e-4}
evaluation:
  rows: {single_shot: null, gold_plan: null}
