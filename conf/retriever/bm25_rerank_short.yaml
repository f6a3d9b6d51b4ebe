# The reranker sees only the opening of each passage, in the run's precision. That is enough for Wikipedia's paragraphs.
defaults:
  - bm25_rerank
  - _self_

reranker: {max_tokens: 160, precision: "${runtime.precision}"}
