name: stepwise
agent: {_target_: apex.agents.Stepwise}
