# @package _global_
defaults:
  - globalrag_3b
  - _self_

name: globalrag_7b
planner: {model: Qwen/Qwen2.5-7B-Instruct}
executor: {model: Qwen/Qwen2.5-7B-Instruct}
