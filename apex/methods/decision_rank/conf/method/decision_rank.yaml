name: decision_rank
agent: {_target_: apex.agents.PlanFirst}
sieve: ranker
