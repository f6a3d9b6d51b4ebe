ray: false
pool:
  _target_: envs.InlinePool
address: null  # of a Ray cluster to join: HOST:PORT, or auto. null: Ray, if it is needed, runs on this machine alone
device: auto  # of the planner and the executor: auto, cpu, or cuda, which refuses to start without a GPU
precision: auto  # bfloat16 on a GPU that has it, else float32. Weights train in float32 and are saved in this precision
activation_checkpointing: false  # true: far less memory, for one more forward pass
train_workers: 0  # on Ray Train. 0: training runs in this process or, on a cluster, on one worker
strategy: ddp  # or fsdp, which shards the weights and the optimizer
engines: null  # Ray actors that sample for the planner. 0: this process does. null: 1 if training is elsewhere
placement: shared  # a trainer, an engine and actors take turns on a device; apart: each has its own
tensor_parallel: 1  # GPUs that each vLLM engine spans, the executor's too
restarts: 3  # of a stage that loses a worker or a node
wait_seconds: 300  # for devices that other jobs hold, or a lost node's replacement
checkpoint_every: 10  # RL steps
sft_checkpoint_every: 100
keep_checkpoints: 2
trim_checkpoints: true  # once RL's rate has decayed to 0, drop the checkpoints' tensors; it can go on from models/planner
