# @package _global_
# The default: GRPO with one scale for a whole batch, self-imitation, and a guard against entropy collapse.
defaults:
  - grpo_unscaled
  - _self_

rl:
  self_imitation: {plans: 24}
  scale_by_batch: true
  temperature: 1.2
  min_entropy: 0.08
  decay: true
  validate_every: 20
  optimizer:
    learning_rate: ${policy_rate:4.0e-4,${..tuning.lora_rank}}
