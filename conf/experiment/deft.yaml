# @package _global_
# DeFT-RAG: self-contained sub-questions, with a decision model for relevance, sufficiency, stopping and repeats.
defaults:
  - override /method: deft
  - override /stepwise: t5
  - override /decider: t5
  - override /cache: semantic
  - override /data: planned_world
  - _self_

name: deft
planner:
  sft: {epochs: 2, share: 0.4, batch_size: 16, decay: true, validations_per_epoch: 0}
executor:
  passages: 2
  question_passages: 0  # the method says what the final answer is written from
  sft: {share: 0.08}
stepwise:
  lessons: [next]
sieves:
  decider:
    _target_: apex.methods.deft.RelevanceSieve
    threshold: 0.5
    depth: 10
    retry: 20  # where none of the first is relevant
rl: {steps: 0}
evaluation:
  rows: {warm_start: null}
