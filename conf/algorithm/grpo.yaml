# @package _global_
rl:
  baseline: mean  # or leave_one_out
  scale_advantages: true  # divide by the group's standard deviation
  normalize_terms: false  # true: each reward term is put in its own standard deviations before they are mixed
  average: token  # of the loss: token, sequence or constant
  ratio: token  # or sequence
  clip: 0.2
  clip_high: null  # null: the same as `clip`
  updates_per_batch: 1  # the first update's ratio is 1, so `ratio` and the clips act only from the second
