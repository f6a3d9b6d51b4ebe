# @package _global_
# A planner that asks one sub-question at a time, trained by GRPO on its chain, read as a plan.
defaults:
  - override /method: stepwise
  - override /stepwise: t5
  - override /algorithm: grpo
  - override /data: planned_world
  - _self_

name: stepwise
planner:
  sft: {epochs: 2, share: 0.25, batch_size: 16, decay: true, validations_per_epoch: 0}
executor:
  passages: 3
  question_passages: 0  # the method says what the final answer is written from
  sft: {share: 0.08}
rl: {questions: 12}
