# @package _global_
# The planner asks one self-contained sub-question at a time. Its model and its warm start are `planner`'s.
stepwise:
  max_steps: ${planner.max_steps}
  max_new_tokens: 32
  max_rounds: 1  # searches for a sub-question; null: as many as the executor makes
  passages: 2  # of the question's own, for a method that answers from them
  max_passage_tokens: ${executor.max_passage_tokens}
  lessons: [next, stop]  # the prompts that the warm start teaches; `guess` may be added
  setbacks: 0.15  # the share of gold steps that are also shown after a wrong one has failed
  prompts:
    no_answer: unanswerable
    next: "Next step for: {question}\nKnown: {facts}\n{failed}"
    stop: "{facts}\nIs that enough to answer, yes or no: {question}"
    guess: "{facts}\nFrom these alone, or unanswerable: {question}"
    answer: "{passages}\n\nKnown: {facts}\nAnswer the question: {question}"
    failure: "No answer to: {step}"

warm_start_stage:
  _target_: apex.runs.stages.StepwiseWarmStart

evaluation:
  rows:
    warm_start:
      agent: {_target_: apex.agents.Stepwise}
    planner: null
