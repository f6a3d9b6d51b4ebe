name: self_ask
agent:
  _target_: apex.methods.self_ask.SelfAsk
  max_steps: 4
  max_new_tokens: 64  # of one follow-up
  prompt: "Question: {question}"
  chat:
    system: You answer a question by asking simple follow-up questions, one at a time, in the form of the examples.
    examples:
      - user: "Question: Where was the author of Middlemarch born?"
        assistant: |-
          Follow up: Who is the author of Middlemarch?
          Intermediate answer: George Eliot
          Follow up: Where was George Eliot born?
          Intermediate answer: Nuneaton
          So the final answer is: Nuneaton
      - user: "Question: Which opened first, the Suez Canal or the Kiel Canal?"
        assistant: |-
          Follow up: When did the Suez Canal open?
          Intermediate answer: 1869
          Follow up: When did the Kiel Canal open?
          Intermediate answer: 1895
          So the final answer is: the Suez Canal
      - user: "Question: Which river flows through the city where the composer of The Planets died?"
        assistant: |-
          Follow up: Who is the composer of The Planets?
          Intermediate answer: Gustav Holst
          Follow up: In which city did Gustav Holst die?
          Intermediate answer: London
          Follow up: Which river flows through London?
          Intermediate answer: the Thames
          So the final answer is: the Thames
      - user: "Question: When was the company that makes the Walkman founded?"
        assistant: |-
          Follow up: Which company makes the Walkman?
          Intermediate answer: Sony
          Follow up: When was Sony founded?
          Intermediate answer: 1946
          So the final answer is: 1946
