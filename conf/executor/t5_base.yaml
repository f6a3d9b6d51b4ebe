# For real passages, on a CPU.
defaults:
  - t5
  - _self_

model: google/flan-t5-base
max_passage_tokens: 300
max_new_tokens: 20
prompts:
  read: "Read this and answer the question. If the question is unanswerable, say \"unanswerable\".\n\n{passages}\n\nQuestion: {step}"
  answer: "Read this and answer the question.\n\n{passages}\n\nQuestion: {step}"
  compose: "Read this and answer the question.\n\n{facts}\n\nQuestion: {question}"
sft:
  tuning: {lora_rank: 16}
  batch_size: 16
  optimizer: {learning_rate: 1.5e-3}
