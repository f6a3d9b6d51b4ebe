# @package _global_
# One model, `planner.model`, reasons, searches and answers. In `apex train`, this also brings its stages.
method:
  name: search_r1
  agent:
    _target_: apex.methods.search_r1.SearchR1
    prompt: >-
      Reason between <think> and </think>. To look something up, put a query between <search> and </search>, and
      passages will follow between <information> and </information>. When you know the answer, put it between
      <answer> and </answer>, in a few words.

      Question: {question}
    chat: {system: "", examples: [], stop: [], thinking: false, template: {}}
    passages: 3
    max_passage_tokens: 160
    max_turns: 4  # that may search; one more follows, which must answer
    max_new_tokens: 500  # of one turn
    retry: ""  # inserted after a turn that neither searches nor answers; if empty, such a turn is the last
    plan_first: false
transcripts:
  _target_: apex.methods.search_r1.SearchR1Training
  agent: ${method.agent}
evaluation:
  rows:  # the others need an executor
    warm_start: {agent: "${method.agent}"}
    single_shot: null
    planner: null
    gold_plan: null
