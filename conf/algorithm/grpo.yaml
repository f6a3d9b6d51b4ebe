# @package _global_
rl:
  baseline: mean  # or leave_one_out
  scale_advantages: true  # divide by the group's standard deviation
  normalize_terms: false  # true: each reward term is put in its own standard deviations before they are mixed
  step_credit: 0.0  # the weight of a step's own advantage, which its tokens get on top of the plan's
  advantage:
    _target_: apex.training.group_advantages
    baseline: ${..baseline}
    scale_advantages: ${..scale_advantages}
    normalize_terms: ${..normalize_terms}
    step_credit: ${..step_credit}
  ratio: token  # or sequence
  clip: 0.2
  clip_high: null  # null: the same as `clip`
  loss:
    _target_: apex.training.clipped_loss
    ratio: ${..ratio}
    clip: ${..clip}
    clip_high: ${..clip_high}
