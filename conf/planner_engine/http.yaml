# For `apex eval` alone.
defaults:
  - /engine/http@_here_
