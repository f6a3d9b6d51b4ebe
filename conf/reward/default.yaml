# Format, planning quality and subgoal completion, annealed toward the answer.
_target_: rewards.Scheme
terms:
  - _target_: rewards.Weighted
    name: format
    weight: 0.1
    schedule: &anneal {_target_: rewards.Sigmoid, midpoint: 0.9, width: 0.05}
    term: {_target_: rewards.Format}
  - _target_: rewards.Weighted
    name: plan_quality
    weight: 1.0
    schedule: *anneal
    term:
      _target_: rewards.PlanQuality
      matcher: &matcher
        _target_: rewards.StrictMatcher
        floor: 0.25
        encoder: {_target_: apex.models.SentenceEncoder, model: sentence-transformers/all-MiniLM-L6-v2}
  - _target_: rewards.Weighted
    name: subgoal
    weight: 0.5
    schedule: *anneal
    term: {_target_: rewards.Subgoal, matcher: *matcher}
  - _target_: rewards.Weighted
    name: answer
    weight: 1.0
    term: {_target_: rewards.Answer, metric: f1}
