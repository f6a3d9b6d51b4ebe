# @package _global_
# DecisionRank and its teacher over BM25, measured on gold steps alone. No planner or executor is trained.
defaults:
  - decision_rank
  - override /data: files
  - _self_

name: musique_rank
val: {max_questions: 100}
ranking:
  lists: {max_passage_tokens: 56}
  moved: 0.5
  teacher:
    sft: {epochs: 3, share: 1.0}
  check_steps: 1000
stages:
  - _target_: apex.runs.stages.Index
