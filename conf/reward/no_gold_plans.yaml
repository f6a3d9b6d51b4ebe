# For data with answers and no gold plans: the answer, the supporting passages found, and a cost per step and search.
_target_: rewards.Scheme
terms:
  answer:
    _target_: rewards.Weighted
    weight: 1.0
    term: {_target_: rewards.Answer, metric: f1, needs_evidence: true}  # so that a lucky guess earns nothing
  support_recall:
    _target_: rewards.Weighted
    weight: 0.5
    schedule: ${schedule}
    term: {_target_: rewards.SupportRecall}
  thrift:
    _target_: rewards.Weighted
    weight: 0.4
    term: {_target_: rewards.Thrift, step_cost: 0.05, search_cost: 0.025}
