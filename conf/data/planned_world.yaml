# The world with a gold plan for every training question.
defaults:
  - world
  - _self_

planned: 1.0
