name: corag
agent:
  _target_: apex.methods.corag.CoRag
  decoding: greedy  # or best_of_n, or tree
  samples: 4  # the chains of best_of_n, or the expansions of tree
  rollouts: 2  # that score an expansion
  rollout_steps: 2
  temperature: 0.7
  stop_bias: 0.0  # added to the logit of stopping
