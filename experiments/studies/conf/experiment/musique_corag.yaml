# @package _global_
# CoRAG with musique_table's models, retriever and executor.
defaults:
  - corag
  - musique_table
  - _self_

name: musique_corag
planner:
  sft: {epochs: 2, share: 1.0, validations_per_epoch: 0}
executor: {passages: 1}
stepwise: {max_steps: 5, max_rounds: null}
chains: {questions: 256, samples: 6, wave: 2, max_steps: 4}
evaluation:
  rows: {gold_plan: null, corag_best_of_4: null, corag_tree: null}
