name: ircot
agent:
  _target_: apex.methods.ircot.Ircot
  passages: 3  # of each search
  max_passages: 15
  max_passage_tokens: 256
  max_steps: 5
  max_new_tokens: 64  # of one sentence
  prompt: "{passages}\n\nQuestion: {question}"
  chat:
    system: You reason from the passages, with one fact in each sentence, and end with the answer in a few words.
    examples:
      - user: |-
          Middlemarch: Middlemarch is a novel by George Eliot.
          Coventry: Coventry is a city in the Midlands.
          George Eliot: George Eliot was born at Nuneaton in 1819.

          Question: Where was the author of Middlemarch born?
        assistant: >-
          The author of Middlemarch is George Eliot. George Eliot was born at Nuneaton. So the answer is: Nuneaton.
      - user: |-
          Kiel Canal: The Kiel Canal was opened in 1895.
          Suez Canal: Ships first passed through the Suez Canal in 1869.

          Question: Which opened first, the Suez Canal or the Kiel Canal?
        assistant: >-
          The Suez Canal opened in 1869. The Kiel Canal opened in 1895. So the answer is: the Suez Canal.
      - user: |-
          Sony: Sony was founded in Tokyo in 1946.
          Cassette: The compact cassette came out in 1963.
          Walkman: The Walkman is a portable player that Sony makes.

          Question: When was the company that makes the Walkman founded?
        assistant: >-
          The Walkman is made by Sony. Sony was founded in 1946. So the answer is: 1946.
