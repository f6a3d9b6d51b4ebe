# @package _global_
# Joint RL with musique_small's model, retriever and lessons.
defaults:
  - joint
  - musique_table
  - _self_

name: musique_joint
planner:
  sft: {validations_per_epoch: 0}
evaluation:
  rows: {single_shot: null, gold_plan: null}
