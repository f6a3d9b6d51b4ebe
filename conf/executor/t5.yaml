model: google/flan-t5-small  # a hub name, a model folder, or an earlier run
passages: 1  # new passages per round
max_rounds: 2
wider: 3  # a controller's wider search brings this many times as many passages
single_shot_passages: ${times:${.passages},${.max_rounds}}  # that baseline reads as many as a step can see
max_passage_tokens: 256
max_new_tokens: 24
recall_from: 2  # earlier answers that a step must use before it may skip the search; 0: never
compare: true  # a step that compares two dates or numbers, or asks whether two answers are the same, is answered by rule
compose: true  # false: the final answer is the last step's, unless a rule compares
question_passages: ${.single_shot_passages}  # of the question's own search, pooled with the steps'; 0: no passages
keep_last: 0.0  # the last step's answer stands if its probability as the final answer is above this; 0: always compose
composer_questions: 80  # whose gold plans are run, to teach it to compose the final answer; 0 skips that
check_steps: 80  # gold steps of eval on which it is measured before and after SFT; 0 skips that
chat: {system: "", examples: [], stop: [], thinking: false, template: {}}  # as the planner's
prompts:
  no_answer: unanswerable
  recall: "{facts}\nFrom these alone, or unanswerable: {step}"
  read: "{passages}\n\nAnswer, or say unanswerable: {step}"
  answer: "{passages}\n\nAnswer the question: {step}"
  rewrite: "Main question: {question}\nRewrite as a search query: {step}"
  compose: "{facts}\nSo: {question}"
  pooled: "{passages}\n\nFound: {facts}\nAnswer the question: {question}"
  closed_book: "Answer the question: {step}"
sft:
  epochs: 1  # at most; 0 skips it
  share: 1.0  # of the training questions that have a gold plan and evidence
  batch_size: 8
  decay: true  # the learning rate falls to 0 over `epochs`
  validations_per_epoch: 0
  patience: 2
  tuning: {lora_rank: 0, lora_alpha: 32.0, embeddings: false}
  optimizer: {learning_rate: 4.0e-4, warmup_steps: 5, weight_decay: 0.0, max_grad_norm: 1.0, micro_batch_tokens: null}
