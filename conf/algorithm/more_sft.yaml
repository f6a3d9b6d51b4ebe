# @package _global_
# The control for RL: in its place, more SFT on the gold plans of the very questions that RL would have drawn.
defaults:
  - grpo
  - _self_

planner_stage:
  _target_: apex.runs.stages.MoreSft
  epochs: 3  # set it so that the stage takes as long as RL does
