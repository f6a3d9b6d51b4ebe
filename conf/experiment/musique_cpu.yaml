# @package _global_
# MuSiQue on two cores. Give data.train=[A,B] and data.eval=C.
defaults:
  - override /data: files
  - override /retriever: bm25_rerank
  - override /reward: plan_only
  - _self_

name: musique_cpu
val: {share: 0.1, max_questions: 100}
planner:
  model: google/flan-t5-base
  prompt: "Split into steps: {question}"
  max_new_tokens: 80
  sft:
    epochs: 1
    decay: true
    validations_per_epoch: 2
    tuning: {lora_rank: 16}
    optimizer: {learning_rate: 1.5e-3, warmup_steps: 8}
executor:
  model: google/flan-t5-base
  max_passage_tokens: 300
  max_new_tokens: 20
  recall_from: 0  # MuSiQue has no step that only compares, and its answer is always the last step's
  compose: false
  prompts:
    read: "Read this and answer the question. If the question is unanswerable, say \"unanswerable\".\n\n{passages}\n\nQuestion: {step}"
    answer: "Read this and answer the question.\n\n{passages}\n\nQuestion: {step}"
  sft:
    share: 0.5
    tuning: {lora_rank: 16}
    optimizer: {learning_rate: 5.0e-4}
rl:
  steps: 40
  questions: 10
  samples: 6
  temperature: 0.8
  validate_every: 20
  tuning: {lora_rank: 16}
  optimizer: {learning_rate: 4.0e-4, warmup_steps: 2}
engine: {batch_tokens: 8192}
runtime: {checkpoint_every: 4, sft_checkpoint_every: 20}
