defaults:
  - /engine/torch@_here_
