# @package _global_
# The default: unscaled GRPO with self-imitation, step-level credit and a guard against entropy collapse.
defaults:
  - grpo_unscaled
  - _self_

rl:
  self_imitation: {plans: 24}
  step_credit: 1.0
  temperature: 1.2
  min_entropy: 0.08
  decay: true
  validate_every: 20
  optimizer:
    learning_rate: ${policy_rate:4.0e-4,${..tuning.lora_rank}}
