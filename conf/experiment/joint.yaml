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
rl:  # more episodes than the default, since a sampled reader makes rewards noisy, and reward=outcome ties many groups
  steps: 40
  questions: 30
  decay: true
  validate_every: 20
  optimizer:  # a low rate, so that the one model does not forget how to read
    learning_rate: ${policy_rate:1.0e-4,${..tuning.lora_rank}}
evaluation:
  rows: {planner: null}
