# For a chat model that has had no warm start.
defaults:
  - chat
  - examples/plans@_here_
  - _self_
