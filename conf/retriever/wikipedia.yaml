# For 21 million passages: the papers' encoder, in an index that answers on a CPU.
defaults:
  - dense
  - _self_

index: hnsw
encoder: {model: intfloat/e5-base-v2}
