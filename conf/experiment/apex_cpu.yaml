# @package _global_
# APEX-Searcher's own experiment on two cores: an instruct model with no SFT learns to plan, by GRPO on plan-level
# rewards. The rows of the results are the paper's ablation. The data comes from the hub, unless you give
# data.train=[A,B] data.corpus=C data.eval=[D,E].
defaults:
  - real_cpu
  - ablation
  - override /planner: few_shot
  - override /reward: plan_meaning
  - override /algorithm: grpo
  - _self_

name: apex_cpu
data:
  train: ["hub:framolfese/2WikiMultihopQA:train", "hub:dgslibisey/MuSiQue:train"]
  eval: ["hub:framolfese/2WikiMultihopQA:validation", "hub:dgslibisey/MuSiQue:validation"]
  max_train: 1500
  max_eval: 120
planner:
  sft: {epochs: 0}
executor:
  keep_last: 0.01  # the untrained executor often composes an earlier step's answer
  composer_questions: 150
  sft: {share: 0.1}
rl:
  steps: 60
  questions: 8
  samples: 8
  extensions: 2
  temperature: 0.8
  min_entropy: 0.2
  optimizer: {learning_rate: 3.0e-5}
evaluation:
  rows: {warm_start: null, gold_plan: null}  # prompted_planner replaces warm_start; the paper has no gold_plan row
