# For real questions, on a CPU.
defaults:
  - t5
  - _self_

model: google/flan-t5-base
prompt: "Split into steps: {question}"
max_new_tokens: 80
sft:
  tuning: {lora_rank: 16}
  optimizer: {learning_rate: 1.5e-3, warmup_steps: 8}
