# For a chat model that is not fine-tuned. The examples show it how short an answer is.
defaults:
  - chat
  - _self_

passages: 3
max_rounds: 1  # an untrained model writes poor queries
recall_from: 0
chat:
  stop: ["\n"]
  examples:
    - user: |-
        Middlemarch: Middlemarch is a novel by George Eliot. It came out in eight parts, in 1871 and 1872.

        Answer in a few words from the passages.
        Question: Who wrote Middlemarch?
      assistant: George Eliot
    - user: |-
        Suez Canal: The Suez Canal is a waterway in Egypt.
        Kiel Canal: The Kiel Canal joins the North Sea to the Baltic. It was opened in 1895, and widened later.

        Answer in a few words from the passages.
        Question: When did the Kiel Canal open?
      assistant: "1895"
