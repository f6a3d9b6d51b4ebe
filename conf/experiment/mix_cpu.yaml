# @package _global_
# One planner and one executor for several data sets at once, on two cores.
# Give data.train=[A,B,...], data.corpus=C and data.eval=[D,E,...]. The files need not all have plans.
defaults:
  - real_cpu
  - override /planner: t5_base
  - override /executor: t5_large
  - _self_

name: mix_cpu
planner:
  sft: {epochs: 2, batch_size: 16, decay: true, validations_per_epoch: 0, optimizer: {micro_batch_tokens: 1536}}
rl:
  steps: 16
  questions: 16
  samples: 4
  compose: true  # on real questions, much of a plan's worth is in the passages that it adds
  temperature: 0.8
  tuning: {lora_rank: 16}
  optimizer: {learning_rate: "${policy_rate:3.0e-4,${..tuning.lora_rank}}"}
