# @package _global_
rl:
  advantage: {_target_: "cispo.py:step_advantages", term: support_recall, weight: 1.0}
  loss: {_target_: "cispo.py:cispo_loss", max_ratio: 2.0}
  updates_per_batch: 2  # the first update's ratio is 1
