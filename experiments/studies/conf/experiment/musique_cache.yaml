# @package _global_
# The cache under whole plans: musique_small's warm start, with DeFT-RAG's decision model as the judge.
defaults:
  - musique_small
  - override /decider: t5
  - override /cache: semantic
  - _self_

name: musique_cache
planner:
  sft: {validations_per_epoch: 0}
decider:
  cases: 1500
  check_questions: 0
  sft: {share: 1.0}
rl: {steps: 0}
evaluation:
  rows:
    single_shot: null
    warm_start: null
    gold_plan: null
    planner_uncached: {agent: "${method.agent}"}
  plans_only: []
  plan_metrics: {plan_quality: null}
