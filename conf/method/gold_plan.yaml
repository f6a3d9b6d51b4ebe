name: gold_plan
agent: {_target_: apex.agents.GoldPlan}
