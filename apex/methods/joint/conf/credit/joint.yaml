# @package _global_
# One model plans, searches and answers, and one reward for the episode updates all of it. It starts as `planner.model`.
credit:
  name: joint
  gold_answers: null
joint: {_target_: apex.methods.joint.JointTraining}

# The warm start mixes the planner's examples with the executor's. Each kind keeps its own `share` and `epochs`.
planner:
  sft: {epochs: 6, decay: true, validations_per_epoch: 0}
executor:
  question_passages: 0  # it composes from its sub-answers
  sft: {epochs: 2}  # a shared model learns to read more slowly than an executor of its own
