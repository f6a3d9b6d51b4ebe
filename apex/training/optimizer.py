"""AdamW over a model's trainable weights, with warm-up, clipping and a guard against non-finite gradients."""

import logging
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from apex.core.errors import require
from apex.models import LanguageModel
from apex.training.shards import local_shard, whole

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OptimizerSettings:
    """The settings of AdamW, its warm-up, gradient clipping and gradient accumulation."""

    learning_rate: float
    warmup_steps: int = 0
    weight_decay: float = 0.0
    max_grad_norm: float = 1.0
    micro_batch_tokens: int | None = None
    """Gradients accumulate over micro-batches of about this many tokens. It bounds memory, not the result.

    None takes what suits the device.
    """

    def __post_init__(self) -> None:
        for key in ("learning_rate", "max_grad_norm"):
            require(0 < getattr(self, key) < math.inf, f"{key} must be above 0")
        require(self.micro_batch_tokens is None or self.micro_batch_tokens > 0, "micro_batch_tokens must be above 0")
        require(self.warmup_steps >= 0 and self.weight_decay >= 0, "warmup_steps and weight_decay must be 0 or more")


class Optimizer:
    """AdamW over a model's trainable weights, with its learning rate schedule."""

    def __init__(self, model: LanguageModel, settings: OptimizerSettings, decay_steps: float = math.inf) -> None:
        """The learning rate falls in a straight line, to 0 after `decay_steps`."""
        self._weights, self._settings, self._decay_steps = model.trainable(), settings, decay_steps
        self.model = model
        self._saved_as = None if model.has_adapters else model.dtype
        self._adam = torch.optim.AdamW(self._weights.values(), weight_decay=settings.weight_decay, fused=True)

    def apply(self, step: int) -> dict[str, float]:
        """Apply and clear the accumulated gradient, and return metrics. `step` counts from 1."""
        rate = self._settings.learning_rate * min(1.0, step / (self._settings.warmup_steps + 1))
        rate *= max(0.0, 1 - (step - 1) / self._decay_steps)
        self._adam.param_groups[0]["lr"] = rate
        norm = float(whole(torch.nn.utils.clip_grad_norm_(self._weights.values(), self._settings.max_grad_norm)))
        if math.isfinite(norm):
            self._adam.step()
        else:
            log.warning("step %d: the gradient is not finite, so the update is skipped", step)
        self._adam.zero_grad()
        return {"learning_rate": rate, "grad_norm": norm, "skipped_updates": float(not math.isfinite(norm))}

    def copy_weights(self) -> dict[str, Tensor]:
        """Return a copy of the trainable weights on the CPU. All but adapters are as precise as they will be saved."""
        return {name: weight.detach().to("cpu", self._saved_as, copy=True) for name, weight in self._weights.items()}

    @torch.no_grad()
    def load_weights(self, weights: dict[str, Tensor]) -> None:
        """Set the trainable weights to those that `copy_weights` returned."""
        for name, weight in self._weights.items():
            local_shard(weight).copy_(local_shard(weights[name]))

    def state(self) -> dict[str, Tensor]:
        """Return the weights and moments themselves, and not copies, so that filling them loads a checkpoint."""
        tensors: dict[str, Tensor] = {}
        for name, weight in self._weights.items():
            if not (moments := self._adam.state[weight]):
                moments["step"] = torch.zeros((), device=weight.device)
                moments |= {"exp_avg": torch.zeros_like(weight), "exp_avg_sq": torch.zeros_like(weight)}
            tensors |= {f"{kind}/{name}": tensor for kind, tensor in {"weights": weight.detach(), **moments}.items()}
        return tensors
