# @package _global_
# musique_small, as the table of every method reports it.
defaults:
  - musique_small
  - override /reward: default
  - _self_

name: musique_table
evaluation:
  plans_only: []
  plan_metrics: {plan_quality: null}
