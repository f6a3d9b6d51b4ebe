_target_: envs.datasets.World
train_size: 1200
val_size: 48
eval_size: 160
seed: 0  # of the world alone: runs with different `seed` answer the same questions
