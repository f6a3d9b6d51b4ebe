name: joint
agent: {_target_: apex.agents.PlanFirst}
