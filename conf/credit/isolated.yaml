# As decoupled, but in training a step that matches a gold step well hands the gold answer on to later steps.
defaults:
  - /reward/matchers/meaning@gold_answers.matcher
  - _self_

name: isolated
gold_answers:
  _target_: rewards.IsolatedCredit
  threshold: 0.7
