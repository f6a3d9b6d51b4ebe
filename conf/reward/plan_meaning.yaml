# For a planner that has had no SFT: each step that means what a gold step means earns a share, and so does the plan's
# shape, long before a whole plan is right. It never calls the executor.
_target_: rewards.Scheme
terms:
  plan_quality:
    _target_: rewards.Weighted
    weight: 1.0
    term:
      _target_: rewards.PlanQuality
      floor: 0.2
      matcher:
        _target_: rewards.MeaningMatcher
        encoder:
          _target_: apex.models.SentenceEncoder
          model: sentence-transformers/all-MiniLM-L6-v2
          precision: ${runtime.precision}
        judge:
          _target_: apex.models.NliModel
          model: cross-encoder/nli-MiniLM2-L6-H768
          precision: ${runtime.precision}
  semantic:
    _target_: rewards.Weighted
    weight: 1.0
    term: {_target_: rewards.Semantic, matcher: "${reward.terms.plan_quality.term.matcher}"}
  structure:
    _target_: rewards.Weighted
    weight: 0.25
    term: {_target_: rewards.Structure}
