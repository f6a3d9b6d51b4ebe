_target_: envs.retrieval.Reranked
depth: 8  # hits of `first` that are reordered
reranker:
  _target_: apex.models.CrossEncoder
  model: cross-encoder/ms-marco-MiniLM-L6-v2
  max_tokens: 256
  precision: float32  # or bfloat16
  remember: 0  # the number of scores kept for reuse. It pays where queries repeat, as in joint RL, and slows new pairs
