# @package _global_
# Joint RL. reward=outcome is Search-R1's setting, and reward=globalrag is GlobalRAG's.
defaults:
  - override /method: joint
  - override /credit: joint
  - _self_

name: joint
planner:
  sft: {optimizer: {learning_rate: 5.0e-4}}
evaluation:
  rows: {planner: null}
