_target_: envs.datasets.World
train_size: 800
val_size: 60
eval_size: 200
seed: 0  # of the world alone: runs with different `seed` answer the same questions
