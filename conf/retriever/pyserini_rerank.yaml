defaults:
  - pyserini@first
  - reranker/minilm@_here_
