_target_: envs.datasets.Files
train: null   # a file or a list of files
eval: null    # the same; several are reported apart
val: null     # null: cut from train
corpus: null  # null: pooled from the passages of all those files
