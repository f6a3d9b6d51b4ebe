# @package _global_
# Joint RL. reward=outcome is Search-R1's setting, and reward=globalrag is GlobalRAG's.
defaults:
  - override /method: joint
  - override /credit: joint
  - override /algorithm: grpo
  - override /data: planned_world
  - _self_

name: joint
planner:
  sft: {share: 0.1, optimizer: {learning_rate: 5.0e-4}}
executor:
  sft: {share: 0.08}
rl:  # three times the default's episodes: half of the groups are tied under reward=outcome, and the rest are noisy
  steps: 40
  questions: 30
  decay: true
  validate_every: 20
  optimizer:  # on the tuning world, 2e-4 gains nothing, and 4e-4 loses
    learning_rate: ${policy_rate:1.0e-4,${..tuning.lora_rank}}
evaluation:
  rows: {planner: null}
