name: replan
agent:
  _target_: apex.agents.Replan
  rewrites: 1  # for a question, at most
