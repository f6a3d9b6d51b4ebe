model: google/flan-t5-small  # a hub name, a model folder, or an earlier run
prompt: "Steps: {question}"
chat:  # what surrounds the prompt
  system: ""
  examples: []  # few-shot turns, each as {user: ..., assistant: ...}
  stop: []  # a reply ends at the first of these
  thinking: false  # where the chat template has the choice
  template: {}  # further arguments of the chat template
parser: null  # {_target_: FILE.py:FUNCTION}, from a reply to its steps; null: the built-in one
max_new_tokens: 64
max_steps: 6
one_step_plans: 0.25  # added to the warm start for each gold plan, so that simple questions stay whole
sft:  # the warm start
  epochs: 30  # at most; 0 skips it
  share: 1.0  # of the training questions that have a gold plan
  batch_size: 8
  decay: false  # true: the learning rate falls to 0 over `epochs`
  validations_per_epoch: 1
  patience: 3  # validations without a gain
  tuning: {lora_rank: 0, lora_alpha: 32.0, embeddings: false}
  optimizer: {learning_rate: 7.0e-4, warmup_steps: 5, weight_decay: 0.0, max_grad_norm: 1.0, micro_batch_tokens: null}
