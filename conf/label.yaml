# The stage of `apex label`. Override its keys as label.KEY=VALUE.
_target_: apex.runs.stages.Label
samples: 7  # plans drawn for a question whose greedy plan fails
temperature: 1.0
prompt: |-  # the teacher's
  Break the question into simple steps, one per line. Write #1 for the answer of step 1, #2 for step 2, and so on.

  Question: Where was the director of Solaris born?
  Who directed Solaris?
  Where was #1 born?

  Question: Which is older, the Louvre or the Prado?
  When was the Louvre founded?
  When was the Prado founded?
  Which is older, the Louvre (#1) or the Prado (#2)?

  Question: {question}
row: envs.datasets.musique_row
