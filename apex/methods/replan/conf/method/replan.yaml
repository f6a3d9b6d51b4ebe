# @package _global_
method:
  name: replan
  agent:
    _target_: apex.methods.replan.Replan
    prompt: "Question: {question}\nKnown: {facts}\nNo answer to: {failed}\nThe remaining steps:"
    rewrites: 1  # for a question, at most
replanner:
  _target_: apex.methods.replan.ReplannerSft
  prompt: ${method.agent.prompt}
  sft:
    epochs: 1
    share: 0.5
    batch_size: 8
    decay: true
    validations_per_epoch: 0
    patience: 2
    tuning: ${planner.sft.tuning}
    optimizer: ${planner.sft.optimizer}
