_target_: apex.models.TorchEngine.load
model: ???  # a hub name or a model folder
batch_tokens: null
