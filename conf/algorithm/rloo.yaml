# @package _global_
# RLOO: REINFORCE on whole plans, each measured from the mean of the others in its group.
defaults:
  - grpo
  - _self_

rl: {baseline: leave_one_out, scale_advantages: false, average: constant}
