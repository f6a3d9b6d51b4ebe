_target_: apex.models.TorchEngine
batch_tokens: 16384  # prompts and replies in one batch; raise it on a GPU
