# The final answer alone.
_target_: rewards.Scheme
terms:
  answer:
    _target_: rewards.Weighted
    weight: 1.0
    term: {_target_: rewards.Answer, metric: f1}
