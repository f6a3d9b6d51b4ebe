# @package _global_
# PRO-Step's search and DPO settings, with Qwen2.5-7B on 8 GPUs. The sizes of the data and the learning rates are ours.
defaults:
  - pro_step
  - qwen
  - _self_

name: pro_step_7b
planner: {model: Qwen/Qwen2.5-7B-Instruct}
executor: {model: Qwen/Qwen2.5-7B-Instruct, sft: {share: 1.0}}
stepwise: {max_new_tokens: 64}
prm:
  check_questions: 500
  prompts: {passages: 3, max_passage_tokens: 256, max_new_tokens: 256}
  sft:
    batch_size: 128
    optimizer: {learning_rate: 1.0e-5}
tree:
  questions: 5000
  iterations: 64
  branching: 3
  depth: 7
  solved_share: 1.0
  min_f1: 0.0
  good_only: false
dpo:
  epochs: 1
  batch_size: 128
  beta: 0.1
  imitation: 0.0
  optimizer: {learning_rate: 1.0e-6}
