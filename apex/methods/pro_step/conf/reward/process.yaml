# The answer, and the share of steps that an earlier run's process reward model finds good. It needs no gold plan.
_target_: rewards.Scheme
terms:
  process:
    _target_: rewards.Weighted
    weight: 0.5
    schedule: ${schedule}
    term:
      _target_: rewards.Process
      judge:
        _target_: apex.methods.pro_step.StoredPrm
        model: ???  # a run of experiment=pro_step, or an exported PRM
  answer:
    _target_: rewards.Weighted
    weight: 1.0
    term: {_target_: rewards.Answer, metric: f1}
