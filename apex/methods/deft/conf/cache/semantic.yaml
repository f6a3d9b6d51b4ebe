defaults:
  - exact
  - _self_

semantic:
  _target_: apex.methods.deft.SemanticCache
  encoder: {_target_: apex.models.SentenceEncoder, model: sentence-transformers/all-MiniLM-L6-v2}
  decider: null  # a run that has a decision model, or that model's folder; null: this run's
  nearest: 5  # entries that go to the judge
  threshold: 0.8  # the judge's least probability; calibration may raise it
  max_wrong: 0.05  # the share of semantic hits that may be wrong on val; null: serve at `threshold`, uncalibrated
