# @package _global_
# HotpotQA on two cores. It has no plans, so it starts from a run that had some: give planner.model=RUN, data.train=A
# and data.eval=B. If A comes from `apex label`, both models are first fine-tuned on its plans.
defaults:
  - musique_cpu
  - override /reward: no_gold_plans
  - _self_

name: hotpotqa_cpu
val: {max_questions: 32}
planner:
  model: ???
  sft: {validations_per_epoch: 1, optimizer: {learning_rate: 5.0e-4}}
executor:
  model: ${planner.model}
  check_steps: 0
  sft: {share: 1.0}
rl: {steps: 12, questions: 10, samples: 4, validate_every: 6, balance_groups: false}
evaluation: {blame: false}
