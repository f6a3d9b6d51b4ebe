# @package _global_
defaults:
  - apex_3b
  - _self_

name: apex_7b
planner: {model: Qwen/Qwen2.5-7B-Instruct}
executor: {model: Qwen/Qwen2.5-7B-Instruct}
