defaults:
  - http@first
  - reranker/minilm@_here_
