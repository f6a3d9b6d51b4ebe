defaults:
  - dense@first
  - reranker/minilm@_here_
