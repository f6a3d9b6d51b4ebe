# For instruction-tuned causal models. Each prompt goes inside the model's chat template.
defaults:
  - t5
  - _self_

model: HuggingFaceTB/SmolLM2-135M-Instruct
prompts:
  recall: "Known:\n{facts}\n\nAnswer in a few words from what is known, or say unanswerable.\nQuestion: {step}"
  read: "{passages}\n\nAnswer in a few words from the passages, or say unanswerable.\nQuestion: {step}"
  answer: "{passages}\n\nAnswer in a few words from the passages.\nQuestion: {step}"
  rewrite: "Main question: {question}\n{facts}\nThe search {query} found only: {titles}\nWrite a new search query for: {step}"
  compose: "Known:\n{facts}\n\nAnswer in a few words from what is known.\nQuestion: {question}"
  pooled: "{passages}\n\nFound so far:\n{facts}\n\nAnswer in a few words from the passages and what was found.\nQuestion: {question}"
  closed_book: "Answer in a few words.\nQuestion: {step}"
sft:
  optimizer: {learning_rate: 1.0e-4}
