# @package _global_
# Joint RL. reward=outcome is Search-R1's setting, and reward=globalrag is GlobalRAG's.
defaults:
  - override /credit: joint
  - _self_

name: joint
method: {name: joint}
evaluation:
  rows: {planner: null}
