# Scores how nearly two steps mean the same.
_target_: rewards.MeaningMatcher
encoder:
  _target_: apex.models.SentenceEncoder
  model: sentence-transformers/all-MiniLM-L6-v2
  precision: ${runtime.precision}
judge:
  _target_: apex.models.NliModel
  model: cross-encoder/nli-MiniLM2-L6-H768
  precision: ${runtime.precision}
