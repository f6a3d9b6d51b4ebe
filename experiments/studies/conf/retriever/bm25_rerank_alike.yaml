# bm25_rerank, in the precision of the run.
defaults:
  - bm25_rerank
  - _self_

reranker: {precision: "${runtime.precision}"}
