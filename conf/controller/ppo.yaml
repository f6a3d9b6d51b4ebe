_target_: apex.runs.stages.ControllerPpo
search_cost: 0.05  # in F1, from 0 to 1, for each search after a step's first
gold_steps: 400  # that it trains on, at most. Each is read 2^executor.max_rounds - 1 times
iterations: 40  # of 512 decisions
learning_rate: 0.01
