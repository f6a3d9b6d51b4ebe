# @package _global_
# musique_cpu with flan-t5-small, fully tuned, at both levels, so that three seeds of three arms fit in a few hours.
defaults:
  - musique_cpu
  - override /retriever: bm25_rerank_alike
  - _self_

name: musique_small
planner:
  model: google/flan-t5-small
  sft: {epochs: 3, share: 1.0, validations_per_epoch: 1, tuning: {lora_rank: 0}, optimizer: {learning_rate: 7.0e-4}}
executor:
  model: google/flan-t5-small
  check_steps: 0
  sft: {share: 1.0, tuning: {lora_rank: 0}, optimizer: {learning_rate: 3.0e-4}}
rl: {steps: 30, validate_every: 10, tuning: {lora_rank: 0}, optimizer: {learning_rate: 1.5e-4}}
runtime: {keep_checkpoints: 1, precision: bfloat16}  # on a CPU with no bfloat16 of its own, float32 is faster
evaluation:
  blame: false  # it and the rewards only feed the report, and are slow here
  rewards: false
  plans_only: [all_plans]
  plan_metrics:
    plan_structure: {_target_: rewards.Structure}
    plan_quality:
      _target_: rewards.PlanQuality
      floor: 0.2
      matcher:
        _target_: rewards.MeaningMatcher
        encoder: {_target_: apex.models.SentenceEncoder, model: sentence-transformers/all-MiniLM-L6-v2}
        judge: {_target_: apex.models.NliModel, model: cross-encoder/nli-MiniLM2-L6-H768}
