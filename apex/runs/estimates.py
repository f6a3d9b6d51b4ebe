"""Estimates the GPU memory and the disk that a config will take, from its models' sizes."""

from dataclasses import dataclass

from apex.cluster.resource_request import ResourceRequest
from apex.config.schema import Config, Node
from apex.models import Tuning
from apex.models.memory import ModelSize
from apex.training import OptimizerSettings

_OVERHEAD = 4e9
"""The bytes of a chunk of logits with its gradient, and of CUDA itself."""


@dataclass(frozen=True)
class Estimate:
    """What the shared stages of a run need on GPUs that compute in bfloat16, in bytes."""

    config: Config
    planner: ModelSize
    executor: ModelSize
    request: ResourceRequest
    card: int
    """The memory of one GPU, which the default budgets follow."""

    def memory(self) -> dict[str, float]:
        """Return the peak on one GPU in each phase."""
        config, rl, request = self.config, self.config.rl, self.request
        tuned = ((self.planner, config.planner.sft), (self.executor, config.executor.sft))
        sft = max((self._update(size, own.tuning, own.optimizer) for size, own in tuned if own.epochs), default=0)
        sampler = config.planner_engine or config.engine
        engines = self._engine(self.planner, sampler), self._engine(self.executor, config.engine)
        if not rl.steps:
            return {"SFT": sft, "answering": sum(engines)}
        reference = 4 * self.planner.weights / self._shards if rl.kl_weight and not rl.tuning.lora_rank else 0
        update = reference + self._update(self.planner, rl.tuning, rl.optimizer)
        if request.apart:
            return {"SFT": sft, "RL's update": update, "RL's rollouts": max(engines)}
        in_place = "gpu_memory" not in sampler and not request.engines
        rollouts = reference + self._state(self.planner, rl.tuning) + sum(engines)
        rollouts -= 2 * self.planner.weights if in_place and rl.tuning.lora_rank else 0
        awake = 0 if in_place else self._at_rest(self.planner, sampler, request.engines)
        awake += self._at_rest(self.executor, config.engine, request.actors)
        return {"SFT": sft, "RL's update": update + awake, "RL's rollouts": rollouts}

    def vllm_shortfalls(self) -> dict[str, tuple[float, float]]:
        """Return what vLLM needs of a GPU and what it gets, for each role whose engine would refuse to start.

        Its share is a hard cap on the weights, the cache of one longest prompt, and the work on a batch.
        """
        config, found = self.config, {}
        nodes = {"planner": config.planner_engine or config.engine, "executor": config.engine}
        for (role, node), size in zip(nodes.items(), (self.planner, self.executor), strict=True):
            if "gpu_memory" in node:
                halves = 2 if (node.get("options") or {}).get("dtype") in ("float", "float32") else 1
                held = halves * (2 * size.weights + node.get("max_tokens", 0) * size.cache_bytes)
                found[role] = held / self.request.width + _OVERHEAD / 2, self._vllm_share(node)
        return {role: (needed, share) for role, (needed, share) in found.items() if needed > share}

    def disk(self) -> float:
        """Return the peak size of the run's folder, without its corpus and index."""
        config, kept = self.config, self.config.runtime.keep_checkpoints
        planner, executor = 2 * self.planner.weights, 2 * self.executor.weights

        def checkpoints(size: ModelSize, tuning: Tuning, count: int, validates: float) -> int:
            return size.trained(tuning.lora_rank, tuning.embeddings) * (12 * count + 2 * bool(validates))

        warm, reading, rl = config.planner.sft, config.executor.sft, config.rl
        peaks = (
            checkpoints(self.planner, warm.tuning, kept + 1, warm.validations_per_epoch) * bool(warm.epochs),
            planner + executor + checkpoints(self.executor, reading.tuning, kept + 1, 0) * bool(reading.epochs),
            planner + executor + checkpoints(self.planner, rl.tuning, kept + 1, rl.validate_every) * bool(rl.steps),
            2 * planner + executor + checkpoints(self.planner, rl.tuning, kept, rl.validate_every) * bool(rl.steps),
        )
        return max(peaks)

    @property
    def _shards(self) -> int:
        return max(self.request.trainers, 1) if self.config.runtime.strategy == "fsdp" else 1

    def _state(self, size: ModelSize, tuning: Tuning) -> float:
        """Return the bytes of the weights and of AdamW's moments. Under LoRA, frozen weights are in bfloat16."""
        trained = size.trained(tuning.lora_rank, tuning.embeddings)
        return (2 * size.weights + 12 * trained if tuning.lora_rank else 4 * size.weights + 8 * trained) / self._shards

    def _update(self, size: ModelSize, tuning: Tuning, optimizer: OptimizerSettings) -> float:
        """Return the bytes of a step of training or, if more, of the model as it loads, whole and in float32."""
        checkpointing = self.config.runtime.activation_checkpointing
        tokens = optimizer.micro_batch_tokens or size.micro_batch_tokens(self.card, checkpointing)
        gradients = 4 * size.trained(tuning.lora_rank, tuning.embeddings) / self._shards
        copies = 8 * size.embeddings if self._shards > 1 else 0 if tuning.lora_rank else 2 * size.weights
        step = self._state(size, tuning) + gradients + copies + tokens * size.activation_bytes(checkpointing)
        return max(step + _OVERHEAD, 4 * size.weights)

    def _engine(self, size: ModelSize, node: Node) -> float:
        """Return the bytes of an engine at work."""
        if "gpu_memory" in node:
            return self._vllm_share(node)
        tokens = node.get("batch_tokens") or size.batch_tokens(self.card)
        return 0 if "url" in node else 2 * size.weights + tokens * size.sampling_bytes

    def _vllm_share(self, node: Node) -> float:
        """Return the bytes of a GPU that vLLM takes, whatever it needs."""
        share = node["gpu_memory"] / self.request.sharers
        return float((node.get("options") or {}).get("gpu_memory_utilization", share) * self.card)

    def _at_rest(self, size: ModelSize, node: Node, actors: int) -> float:
        """Return the bytes that an engine keeps during the update. vLLM in an actor sleeps, and keeps none."""
        if "gpu_memory" in node:
            return 0 if actors and not self.config.rl.overlap else self._engine(size, node)
        return 0 if "url" in node else 2 * size.weights
