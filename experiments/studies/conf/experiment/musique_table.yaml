# @package _global_
# musique_small, as the table of every method reports it. It has no reranker, which would take most of the time.
defaults:
  - musique_small
  - override /reward: default
  - override /retriever: bm25
  - _self_

name: musique_table
executor: {question_passages: 0}  # as in the recipes of its rivals
evaluation:
  plans_only: []
  plan_metrics: {plan_quality: null}
