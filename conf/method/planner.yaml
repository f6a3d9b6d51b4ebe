name: planner
agent: {_target_: apex.agents.PlanFirst}
