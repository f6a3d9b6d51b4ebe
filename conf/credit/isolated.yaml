# As decoupled, but in training a step that matches a gold step well hands the gold answer on to later steps.
name: isolated
gold_answers:
  _target_: rewards.IsolatedCredit
  threshold: 0.7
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
