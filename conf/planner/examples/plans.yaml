# The examples say "the answer to step 1", which the parser turns into #1. A small model that is shown #1 itself
# writes it in the first step too.
# RL can only pay for a shape of plan that the model samples, so the examples have chains and each kind of comparison.
prompt: "Break into steps: {question}"
max_new_tokens: 96
chat:
  system: You break a question into simple steps, and never answer them. The first step asks about a name in the question.
  examples:
    - user: "Break into steps: Who discovered penicillin?"
      assistant: |-
        Step 1: Who discovered penicillin?
    - user: "Break into steps: What is the capital of the state containing Yosemite Valley?"
      assistant: |-
        Step 1: Which state contains Yosemite Valley?
        Step 2: What is the capital of the answer to step 1?
    - user: "Break into steps: Which album came out first, Abbey Road or Pet Sounds?"
      assistant: |-
        Step 1: When was Abbey Road released?
        Step 2: When was Pet Sounds released?
    - user: "Break into steps: Who is the spouse of the Purple Rain performer?"
      assistant: |-
        Step 1: Who performed Purple Rain?
        Step 2: Who is the spouse of the answer to step 1?
    - user: "Break into steps: Are Ben Nevis and Snowdon in the same country?"
      assistant: |-
        Step 1: Which country is Ben Nevis in?
        Step 2: Which country is Snowdon in?
    - user: "Break into steps: Which river flows through the city where the composer of The Planets died?"
      assistant: |-
        Step 1: Who is the composer of The Planets?
        Step 2: In which city did the answer to step 1 die?
        Step 3: Which river flows through the answer to step 2?
    - user: "Break into steps: Who died earlier, Jane Austen or Mary Shelley?"
      assistant: |-
        Step 1: When did Jane Austen die?
        Step 2: When did Mary Shelley die?
    - user: "Break into steps: Which novel has the author who was born later, Dracula or Ivanhoe?"
      assistant: |-
        Step 1: Who wrote Dracula?
        Step 2: Who wrote Ivanhoe?
        Step 3: When was the answer to step 1 born?
        Step 4: When was the answer to step 2 born?
    - user: "Break into steps: Are the composers of the operas Carmen and Tosca from the same country?"
      assistant: |-
        Step 1: Who composed Carmen?
        Step 2: Who composed Tosca?
        Step 3: Which country is the answer to step 1 from?
        Step 4: Which country is the answer to step 2 from?
    - user: "Break into steps: Where was the author of Middlemarch born?"
      assistant: |-
        Step 1: Who is the author of Middlemarch?
        Step 2: Where was the answer to step 1 born?
