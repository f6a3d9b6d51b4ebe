# flan-t5-large as published, for real passages on a CPU. It reads better than t5_base, and more slowly.
defaults:
  - t5_base
  - _self_

model: google/flan-t5-large
keep_last: 0.01  # a model that was not taught to compose often gives an earlier step's answer
sft:
  epochs: 0  # it is used as published, since its SFT is slow on a CPU; above 0, it is trained
  optimizer: {learning_rate: 7.0e-4}
