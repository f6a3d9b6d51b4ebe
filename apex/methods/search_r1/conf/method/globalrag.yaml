# @package _global_
# GlobalRAG's single policy: Search-R1's transcript, with a plan first. Train it with reward=globalrag.
defaults:
  - search_r1
  - _self_

method:
  name: globalrag
  agent:
    plan_first: true
    prompt: >-
      First write a plan between <plan> and </plan>, with a simple question on each line and #1 for the answer of the
      first. Then take the steps in turn: put a query between <search> and </search>, read what follows between
      <information> and </information>, and put the step's answer between <subanswer> and </subanswer>. At the end,
      put the answer between <answer> and </answer>, in a few words.

      Question: {question}
