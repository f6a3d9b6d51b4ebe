# @package _global_
# What the arms of the credit study have in common: the reward, the lessons of the warm starts, and the episodes of RL.
defaults:
  - override /retriever: bm25_unreliable
  - override /runtime: inline
  - _self_

name: credit
data: {val_size: 160, eval_size: 320}
planner:
  sft: {epochs: 6, decay: true, validations_per_epoch: 0}
executor: {check_steps: 0}
rl: {steps: 40, questions: 30, samples: 6, decay: true, execute_share: 1.0, validate_every: 10}  # the budget that joint RL needs
runtime: {keep_checkpoints: 1, checkpoint_every: 5}
evaluation:
  rows: {single_shot: null}
  blame: false
  rewards: false
