# The parser turns "the answer to step 1" into #1. Shown #1 itself, a small model writes it in the first step too.
prompt: "Break into steps: {question}"
max_new_tokens: 112
chat:
  system: You break a question into simple steps, and never answer them. The first step asks about a name in the question.
  examples:
    - user: "Break into steps: Who discovered penicillin?"
      assistant: |-
        Step 1: Who discovered penicillin?
    - user: "Break into steps: Which opened first, the Suez Canal or the Kiel Canal?"
      assistant: |-
        Step 1: When did the Suez Canal open?
        Step 2: When did the Kiel Canal open?
        Step 3: Which opened first, the Suez Canal (the answer to step 1) or the Kiel Canal (the answer to step 2)?
    - user: "Break into steps: Why did Napoleon sell the territory that contains the birthplace of Louis Armstrong?"
      assistant: |-
        Step 1: Where was Louis Armstrong born?
        Step 2: Which territory contains the answer to step 1?
        Step 3: Why did Napoleon sell the answer to step 2?
    - user: "Break into steps: What is the tallest building in the country where Dodo bones were found by George Clark?"
      assistant: |-
        Step 1: In which country did George Clark find Dodo bones?
        Step 2: What is the tallest building in the answer to step 1?
    - user: "Break into steps: Which river flows through the city where the composer of The Planets died?"
      assistant: |-
        Step 1: Who is the composer of The Planets?
        Step 2: In which city did the answer to step 1 die?
        Step 3: Which river flows through the answer to step 2?
    - user: "Break into steps: Where was the author of Middlemarch born?"
      assistant: |-
        Step 1: Who is the author of Middlemarch?
        Step 2: Where was the answer to step 1 born?
    - user: "Break into steps: What is the capital of the state containing Yosemite Valley?"
      assistant: |-
        Step 1: Which state contains Yosemite Valley?
        Step 2: What is the capital of the answer to step 1?
    - user: "Break into steps: Who is the spouse of the Purple Rain performer?"
      assistant: |-
        Step 1: Who performed Purple Rain?
        Step 2: Who is the spouse of the answer to step 1?
    - user: "Break into steps: When was the company that makes the Walkman founded?"
      assistant: |-
        Step 1: Which company makes the Walkman?
        Step 2: When was the answer to step 1 founded?
