defaults: [default, _self_]
terms:
  grounded:
    _target_: rewards.Weighted
    weight: 0.3
    schedule: ${schedule}  # anneal it with the other plan terms; left out, its weight is constant
    term: {_target_: "grounded.py:Grounded"}
