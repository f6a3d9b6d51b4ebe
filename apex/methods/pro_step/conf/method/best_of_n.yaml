name: best_of_n
agent:
  _target_: apex.methods.pro_step.BestOfN
  samples: 4  # chains; the first is greedy
  temperature: 1.0
