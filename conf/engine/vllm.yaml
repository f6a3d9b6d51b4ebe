_target_: apex.models.VllmEngine
gpu_memory: 0.85  # the share of a GPU that an engine takes. With runtime.placement=shared, it is split
max_tokens: 8000  # of a prompt with its reply, or as many as the model takes if that is fewer
options: {}  # further arguments of vllm.LLM, such as +engine.options.enforce_eager=true
