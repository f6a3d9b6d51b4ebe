# The executor learns by SFT under gold plans, and is frozen and greedy while the planner learns.
name: decoupled
gold_answers: null
