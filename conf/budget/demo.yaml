# @package _global_
# The shares that keep a run on the generated world under ten minutes on two cores. A command that chooses no data gets
# them. Without a budget, every stage uses all the labels that the data has.
planner: {sft: {share: 0.1}}
executor: {sft: {share: 0.08}}
rl: {execute_share: 0.1}
