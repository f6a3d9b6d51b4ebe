defaults:
  - /engine/vllm@_here_
