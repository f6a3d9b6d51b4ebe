_target_: envs.datasets.World
train_size: 1200
val_size: 48
eval_size: 160
seed: 0  # of the world alone: runs with different `seed` answer the same questions
single_hop: 0.15  # the share of questions with one step
planned: 0.1  # the share of training questions with a gold plan; the rest have only their answer and evidence
