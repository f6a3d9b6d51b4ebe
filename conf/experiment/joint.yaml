# @package _global_
# Joint RL. reward=outcome is Search-R1's setting, and reward=globalrag is GlobalRAG's.
defaults:
  - override /method: joint
  - override /credit: joint
  - _self_

name: joint
planner:
  sft: {optimizer: {learning_rate: 5.0e-4}}
rl:  # three times the default's episodes: half of the groups are tied under reward=outcome, and the rest are noisy
  steps: 40
  questions: 30
  decay: true
  validate_every: 20
  optimizer:  # on the tuning world, 2e-4 gains nothing, and 4e-4 loses
    learning_rate: ${policy_rate:1.0e-4,${..tuning.lora_rank}}
evaluation:
  rows: {planner: null}
