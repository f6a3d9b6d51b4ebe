name: single_shot
agent: {_target_: apex.agents.SingleShot, passages: "${executor.single_shot_passages}"}
