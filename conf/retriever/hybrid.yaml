defaults:
  - bm25@parts.bm25
  - dense@parts.dense
  - _self_

_target_: envs.retrieval.Hybrid
depth: 50  # hits taken from each part
offset: 60  # a hit scores 1 / (offset + rank)
