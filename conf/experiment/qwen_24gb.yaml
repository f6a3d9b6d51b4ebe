# @package _global_
# Qwen2.5-1.5B with LoRA on one GPU of 24 GB. MuSiQue comes from the hub, and its own paragraphs are the corpus.
defaults:
  - override /planner: chat
  - override /executor: chat
  - override /algorithm: grpo
  - override /runtime: inline
  - override /data: musique
  - _self_

name: qwen_24gb
val: {max_questions: 300}
planner:
  model: Qwen/Qwen2.5-1.5B-Instruct
  max_new_tokens: 128
  sft:
    epochs: 1
    share: 0.25
    batch_size: 32
    decay: true
    validations_per_epoch: 0
    tuning: {lora_rank: 32}
    optimizer: {learning_rate: 1.0e-4, warmup_steps: 10}
executor:
  model: ${planner.model}
  passages: 3
  max_new_tokens: 32
  check_steps: 300
  composer_questions: 1000
  sft:
    share: 0.1
    batch_size: 32
    tuning: {lora_rank: 32}
    optimizer: {learning_rate: 1.0e-4, warmup_steps: 10}
rl:
  steps: 60
  questions: 32
  samples: 8
  compose: true
  validate_every: 20
  tuning: {lora_rank: 32}
  optimizer: {learning_rate: 2.0e-5}
runtime: {device: cuda, activation_checkpointing: true}
