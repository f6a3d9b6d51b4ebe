# @package _global_
# PRO-Step with musique_stepwise's warm start, retriever and executor.
defaults:
  - pro_step
  - musique_table
  - _self_

name: musique_pro_step
planner:
  sft: {epochs: 2, share: 1.0, validations_per_epoch: 0}
executor: {passages: 1}
stepwise: {max_steps: 5, max_rounds: null}
prm: {check_questions: 80}
tree: {questions: 128}
evaluation:
  rows: {single_shot: null, gold_plan: null}
