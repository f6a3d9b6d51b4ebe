# @package _global_
# DeFT-RAG with musique_table's models, retriever and executor.
defaults:
  - deft
  - musique_table
  - _self_

name: musique_deft
planner:
  sft: {epochs: 2, share: 1.0, validations_per_epoch: 0}
executor: {passages: 1}
stepwise: {max_steps: 5}
decider:
  cases: 1500
  sft: {share: 1.0}
sieves:
  decider: {threshold: 0.25, depth: 5, retry: 10}
method:
  agent: {reader_declines: false}
rl: {steps: 0}
evaluation:
  rows:
    gold_plan: null
    deft_uncached: {agent: "${method.agent}", sieve: decider}
