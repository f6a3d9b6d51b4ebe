defaults:
  - bm25@first
_target_: envs.retrieval.Unreliable
failures: 0.3  # the share of queries that bring random passages
seed: ${seed}
