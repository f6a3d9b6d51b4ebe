# For a planner that has had no SFT: each step that means what a gold step means earns a share, and so does the plan's
# shape, long before a whole plan is right. It never calls the executor.
defaults:
  - /reward/matchers/meaning@terms.plan_quality.term.matcher
  - _self_

_target_: rewards.Scheme
terms:
  plan_quality:
    _target_: rewards.Weighted
    weight: 1.0
    term:
      _target_: rewards.PlanQuality
      floor: 0.2
  semantic:
    _target_: rewards.Weighted
    weight: 1.0
    term: {_target_: rewards.Semantic, matcher: "${reward.terms.plan_quality.term.matcher}"}
  structure:
    _target_: rewards.Weighted
    weight: 0.25
    term: {_target_: rewards.Structure}
