# @package _global_
# A planner that asks one sub-question at a time, trained by GRPO on its chain, read as a plan.
defaults:
  - override /method: stepwise
  - override /stepwise: t5
  - _self_

name: stepwise
planner:
  sft: {epochs: 2, share: 0.25, batch_size: 16, decay: true, validations_per_epoch: 0}
executor: {passages: 3}
rl: {questions: 12, execute_share: 1.0}
