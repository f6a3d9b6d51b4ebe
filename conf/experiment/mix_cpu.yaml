# @package _global_
# One planner and one executor for several data sets at once, on two cores.
# Give data.train=[A,B,...], data.corpus=C and data.eval=[D,E,...]. The files need not all have plans.
defaults:
  - override /data: files
  - override /engine: torch_small_batches
  - override /runtime: inline
  - _self_

name: mix_cpu
val: {per_file: 100}
planner:
  max_new_tokens: 112  # a comparison's last step says the question again
  sft: {epochs: 2, batch_size: 16, decay: true, validations_per_epoch: 0, optimizer: {micro_batch_tokens: 1536}}
executor:
  single_shot_passages: 3  # the best on val of 1, 2, 3, 5 and 8
  max_passage_tokens: 200
  composer_questions: 1000
  check_steps: 0
  sft: {share: 0.2, batch_size: 16, optimizer: {learning_rate: 3.0e-4, micro_batch_tokens: 1536}}
rl:
  steps: 24
  questions: 16
  samples: 4
  compose: true  # on real questions, much of a plan's worth is in the passages that it adds
  balance_groups: true
  temperature: 0.8
  validate_every: 0  # one pass over val takes as long as six steps, and cannot tell two checkpoints apart
  optimizer: {learning_rate: "${policy_rate:3.0e-4,${..tuning.lora_rank}}"}
runtime: {keep_checkpoints: 1}
evaluation:
  blame: false  # it and the rewards only feed the report, and are slow here
  rewards: false
