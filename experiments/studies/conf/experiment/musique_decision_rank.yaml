# @package _global_
# DecisionRank over musique_table's hits, under its warm start. The row `planner` has no reranker.
defaults:
  - decision_rank
  - musique_table
  - _self_

name: musique_decision_rank
ranking:
  lists: {max_passage_tokens: 56}
  moved: 0.5
  teacher:
    sft: {epochs: 3, share: 1.0}
  check_steps: 0
rl: {steps: 0}
evaluation:
  rows: {single_shot: null, gold_plan: null}
