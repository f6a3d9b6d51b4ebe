# @package _global_
defaults:
  - world
  - _self_

data: {train_size: 48, val_size: 4, eval_size: 8}
