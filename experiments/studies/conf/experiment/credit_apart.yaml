# @package _global_
# What the arms of the credit study have in common: the reward, the lessons of the warm starts, and the episodes of RL.
defaults:
  - override /retriever: bm25_unreliable
  - override /algorithm: grpo
  - override /runtime: inline
  - override /data: planned_world
  - _self_

name: credit
data: {val_size: 160, eval_size: 320}
planner:
  sft: {epochs: 6, share: 0.1, decay: true, validations_per_epoch: 0}
executor: {check_steps: 0, question_passages: 0, sft: {share: 0.08}}
rl: {steps: 40, questions: 30, samples: 6, decay: true, validate_every: 10}  # the budget that joint RL needs
runtime: {keep_checkpoints: 1, checkpoint_every: 5}
evaluation:
  rows: {single_shot: null}
  blame: false
  rewards: false
