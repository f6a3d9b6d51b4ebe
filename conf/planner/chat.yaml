# For instruction-tuned causal models. The prompt goes inside the model's chat template.
defaults:
  - t5
  - _self_

model: HuggingFaceTB/SmolLM2-135M-Instruct
prompt: |-
  Break the question into simple steps, one per line. Write #1 for the answer of step 1, #2 for step 2, and so on.
  Question: {question}
full_tuning_rate: 5.0e-6  # the default learning rate of RL and DPO without LoRA; it is APEX-Searcher's
sft:
  optimizer: {learning_rate: 1.0e-4}
