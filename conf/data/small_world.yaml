defaults:
  - planned_world
  - _self_

train_size: 48
val_size: 4
eval_size: 8
