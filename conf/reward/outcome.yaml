# The final answer alone.
_target_: rewards.Scheme
terms:
  - _target_: rewards.Weighted
    name: answer
    weight: 1.0
    term: {_target_: rewards.Answer, metric: f1}
