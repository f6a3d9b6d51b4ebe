defaults:
  - /engine/http@_here_
