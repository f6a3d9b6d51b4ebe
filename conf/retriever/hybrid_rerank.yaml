defaults:
  - hybrid@first
  - reranker/minilm@_here_
