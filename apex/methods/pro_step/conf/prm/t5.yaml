_target_: apex.methods.pro_step.PrmTraining
model: null  # a hub name, a model folder, or an earlier run. null: the planner's warm start
samples: 1  # chains of the warm start for each question, whose steps are labelled
temperature: 1.0
check_questions: 100  # of eval, on whose steps it is measured; 0 skips that
prompts:
  step: "Review a step for: {question}\nKnown: {facts}\nStep: {step}\nFound: {passages}\nAnswer: {answer}"
  final: "Review the end of: {question}\nKnown: {facts}\nFinal answer: {answer}"
  passages: 1  # of a step's; those that hold its answer come first
  max_passage_tokens: ${executor.max_passage_tokens}  # what the reader saw
  max_new_tokens: 64
critique:  # as a rule writes it
  line: "Needed: {needed} Evidence: {gives}."
  nothing: nothing
judging:  # with `prm_judge`, which then labels in the rule's place
  max_new_tokens: 256
  prompt: |-
    {case}

    Criticise this step in one line. It is valid if the question needs it now, given what is known. It is grounded if
    its answer follows from what was found or is known: a right answer with no evidence is not grounded.
    End your reply with "Valid: yes. Grounded: yes.", with no in place of each yes that does not hold.
sft:
  epochs: 1
  share: 1.0  # of the training questions that can be labelled
  batch_size: 16
  decay: true
  tuning: {lora_rank: 0, lora_alpha: 32.0, embeddings: false}
  optimizer: {learning_rate: 7.0e-4, warmup_steps: 10, weight_decay: 0.0, max_grad_norm: 1.0, micro_batch_tokens: null}
