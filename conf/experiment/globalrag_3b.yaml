# @package _global_
# GlobalRAG's reward and RL settings with Qwen2.5-3B on 8 GPUs. The executor is a model of its own, and is frozen in RL.
defaults:
  - qwen
  - override /reward: globalrag
  - _self_

name: globalrag_3b
rl:
  steps: 200
  questions: 256
  samples: 5
  kl_weight: 0.001
  optimizer: {learning_rate: 1.0e-6}
