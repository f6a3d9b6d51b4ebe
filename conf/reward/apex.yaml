# APEX-Searcher (arXiv 2603.13853). It never calls the executor.
_target_: rewards.Scheme
terms:
  matching_f1:
    _target_: rewards.Weighted
    weight: 1.0
    term:
      _target_: rewards.MatchingF1
      threshold: 0.8
      matcher:
        _target_: rewards.HungarianMatcher
        encoder:
          _target_: apex.models.SentenceEncoder
          model: sentence-transformers/all-MiniLM-L6-v2
          precision: ${runtime.precision}
