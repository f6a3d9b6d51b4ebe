_target_: apex.models.TorchEngine
batch_tokens: null  # prompts and replies in one batch; null: what suits the device
