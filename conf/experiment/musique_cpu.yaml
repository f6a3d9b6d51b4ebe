# @package _global_
# MuSiQue on two cores. Give data.train=[A,B] and data.eval=C.
defaults:
  - override /retriever: bm25_rerank
  - override /planner: t5_base
  - override /executor: t5_base
  - override /reward: plan_only
  - override /algorithm: grpo_unscaled
  - override /data: files
  - override /engine: torch_small_batches
  - _self_

name: musique_cpu
val: {max_questions: 100}
planner:
  sft: {epochs: 1, decay: true, validations_per_epoch: 2}
executor:
  recall_from: 0  # MuSiQue has no step that only compares
  compose: false  # a MuSiQue question's answer is always its last step's
  sft: {share: 0.5}
rl:
  steps: 60
  questions: 20
  samples: 8
  balance_groups: true  # many MuSiQue questions share steps, which RL would otherwise learn by heart
  decay: true
  temperature: 0.8
  validate_every: 20
  tuning: {lora_rank: 16}
  optimizer: {learning_rate: "${policy_rate:4.0e-4,${..tuning.lora_rank}}"}
runtime: {checkpoint_every: 4, sft_checkpoint_every: 20}
