defaults:
  - bm25@first
  - reranker/minilm@_here_
