# @package _global_
# What mix_cpu and apex_cpu have in common: the executor reads the reranker's best passage.
defaults:
  - override /data: files
  - override /retriever: bm25_rerank_short
  - override /executor: t5_base
  - override /engine: torch_small_batches
  - override /runtime: inline
  - _self_

name: real_cpu
executor:
  max_rounds: 1  # on real passages, a reader that may decline turns down too many right ones
  recall_from: 0
  single_shot_passages: 2
  max_passage_tokens: 220
  composer_questions: 1000
  check_steps: 0
  sft: {batch_size: 16, optimizer: {micro_batch_tokens: 1536}}
rl:
  balance_groups: true
  decay: true
  validate_every: 0  # a pass over val is slow, and val is too small to tell two checkpoints apart
runtime:
  precision: "${fast_precision:}"  # bfloat16 if the CPU has instructions for it
  keep_checkpoints: 1
evaluation:
  blame: false  # blame and the rewards only feed the report, and are slow on a CPU
  rewards: false
