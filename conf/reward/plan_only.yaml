# Planning quality and APEX-Searcher's matching F1. It never calls the executor, so a slow one costs nothing in RL.
_target_: rewards.Scheme
terms:
  plan_quality:
    _target_: rewards.Weighted
    weight: 1.0
    term:
      _target_: rewards.PlanQuality
      matcher:
        _target_: rewards.StrictMatcher
        floor: 0.25
        encoder: &encoder
          _target_: apex.models.SentenceEncoder
          model: sentence-transformers/all-MiniLM-L6-v2
          precision: ${runtime.precision}
  matching_f1:
    _target_: rewards.Weighted
    weight: 1.0
    term:
      _target_: rewards.MatchingF1
      threshold: 0.8
      matcher: {_target_: rewards.HungarianMatcher, encoder: *encoder}
