# @package _global_
method: {name: star}  # its row in the report; it answers as our planner does
evaluation:
  rows: {planner: null}
star:
  _target_: star.py:SelfTraining
  samples: 4
  temperature: 1.0
  min_f1: 1.0
  sft:
    epochs: 2
    share: 0.25
    batch_size: 8
    decay: true
    optimizer: {learning_rate: 2.0e-4}
