name: best_of_n
agent:
  _target_: apex.agents.BestOfN
  samples: 4  # chains; the first is greedy
  temperature: 1.0
