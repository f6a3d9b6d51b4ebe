# @package _global_
# The stepwise planner with musique_table's models, retriever and executor. Only questions with paragraphs can be run.
defaults:
  - stepwise
  - musique_table
  - _self_

name: musique_stepwise
planner:
  sft: {epochs: 2, share: 1.0, validations_per_epoch: 0}
executor: {passages: 1}
stepwise: {max_steps: 5, max_rounds: null}
rl: {steps: 20, questions: 12, samples: 6}
evaluation:
  rows: {single_shot: null, gold_plan: null}
