# The best reader for a CPU. A question takes nearly twice as long as with t5_base.
defaults:
  - t5_base
  - _self_

model: google/flan-t5-large
keep_last: 0.01  # untrained, it often composes an earlier hop's answer
sft:
  epochs: 0  # it reads real passages no better after the SFT that two cores have time for
  optimizer: {learning_rate: 7.0e-4}
