# @package _global_
# What the cluster recipes have in common. Give data.corpus=INDEX, and an `out` that every node sees.
defaults:
  - override /retriever: wikipedia
  - override /planner: chat
  - override /executor: chat
  - override /algorithm: grpo
  - override /engine: vllm
  - override /runtime: cluster
  - override /data: musique
  - _self_

name: qwen
val: {max_questions: 500}
planner:
  model: Qwen/Qwen2.5-3B-Instruct
  max_new_tokens: 192
  sft:  # a short warm start, for the format
    epochs: 1
    share: 0.1
    batch_size: 64
    decay: true
    validations_per_epoch: 0
    tuning: {embeddings: true}
    optimizer: {learning_rate: 1.0e-5}
executor:
  model: Qwen/Qwen2.5-3B-Instruct
  passages: 3
  max_rounds: 5
  max_new_tokens: 48
  check_steps: 500
  composer_questions: 6000
  sft:
    batch_size: 128
    tuning: {embeddings: true}
    optimizer: {learning_rate: 1.0e-5, warmup_steps: 20}
rl:
  compose: true
  validate_every: 20
  tuning: {embeddings: true}
runtime: {device: cuda, activation_checkpointing: true}  # set here, so that they hold under any `runtime=`
