# @package _global_
# The recipe qwen_24gb with Qwen2.5-7B, on one GPU of 80 GB.
defaults:
  - qwen_24gb
  - _self_

name: qwen_80gb
planner: {model: Qwen/Qwen2.5-7B-Instruct}
