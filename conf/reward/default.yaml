# Where there is a gold plan: planning quality and subgoal completion, which are annealed away with the format term.
# Everywhere: the answer, the supporting passages found, and a cost for each step and search.
defaults:
  - /reward/matchers/meaning@terms.plan_quality.term.matcher
  - _self_

_target_: rewards.Scheme
terms:
  format:
    _target_: rewards.Weighted
    weight: 0.05
    schedule: ${schedule}
    term: {_target_: rewards.Format}
  plan_quality:
    _target_: rewards.Weighted
    weight: 1.0
    schedule: ${schedule}
    term:
      _target_: rewards.PlanQuality
      floor: 0.2
  subgoal:
    _target_: rewards.Weighted
    weight: 0.5
    schedule: ${schedule}
    term: {_target_: rewards.Subgoal, matcher: "${reward.terms.plan_quality.term.matcher}"}
  answer:
    _target_: rewards.Weighted
    weight: 1.0
    term: {_target_: rewards.Answer, metric: f1}
  support_recall:
    _target_: rewards.Weighted
    weight: 0.5
    term: {_target_: rewards.SupportRecall}
  thrift:
    _target_: rewards.Weighted
    weight: 0.4
    term: {_target_: rewards.Thrift, step_cost: 0.05, search_cost: 0.025}
