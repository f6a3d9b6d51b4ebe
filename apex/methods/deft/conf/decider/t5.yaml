_target_: apex.methods.deft.DeciderSft
model: google/flan-t5-small  # a hub name, a model folder, or an earlier run
negatives: 2  # passages that are not relevant, for each gold step
passages: 2  # in a case for sufficiency, at most
cases: 0  # the most that each judgement is trained on; 0: all
check_questions: 80  # of eval, on whose cases it is measured; 0 skips that
prompts:
  max_passage_tokens: 200
  relevant: "{passages}\n\nDoes this answer the question, yes or no: {question}"
  suffices: "{passages}\n\nDoes this hold all that is needed, yes or no: {question}"
  enough: "{facts}\nIs that enough to answer, yes or no: {question}"
  same: "{first}\n{second}\nDo these two questions ask the same thing, yes or no?"
sft:
  epochs: 1
  share: 0.25  # of the training questions that have a gold plan
  batch_size: 16
  decay: true
  validations_per_epoch: 0
  patience: 2
  tuning: {lora_rank: 0, lora_alpha: 32.0, embeddings: false}
  optimizer: {learning_rate: 5.0e-4, warmup_steps: 10, weight_decay: 0.0, max_grad_norm: 1.0, micro_batch_tokens: null}
