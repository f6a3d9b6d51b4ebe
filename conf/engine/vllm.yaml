_target_: apex.models.VllmEngine
gpu_memory: 0.85  # the share of a GPU that an engine takes. With runtime.placement=shared, it is split
max_tokens: 4096  # of a prompt with its reply
options: {}  # further arguments of vllm.LLM, such as +engine.options.enforce_eager=true
