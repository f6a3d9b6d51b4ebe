name: pro_step
agent: {_target_: apex.agents.Stepwise}
