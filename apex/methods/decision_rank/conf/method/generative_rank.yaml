name: generative_rank
agent: {_target_: apex.agents.PlanFirst}
sieve: rank_teacher
