defaults:
  - /planner/examples/plans@agent
  - _self_

name: few_shot
agent: {_target_: apex.agents.FewShot}
