"""The gradient steps that GRPO takes on one batch of sampled turns."""

import copy
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor

from apex.core import Turn
from apex.core.errors import require
from apex.models import LanguageModel
from apex.models.logprobs import Scorer
from apex.models.tree_scorer import best_scorer
from apex.training.losses import PolicyTokens, policy_loss
from apex.training.optimizer import Optimizer, OptimizerSettings


@dataclass(frozen=True)
class UpdateSettings:
    optimizer: OptimizerSettings
    temperature: float = 1.0
    clip: float = 0.2
    kl_weight: float = 0.0
    """The reference is the planner as RL found it. 0 needs no reference."""
    updates_per_batch: int = 1

    def __post_init__(self) -> None:
        require(self.temperature > 0, "temperature must be above 0, or a group's samples are all the same")
        require(0 < self.clip < 1, "clip must be between 0 and 1")
        require(self.kl_weight >= 0, "kl_weight must be 0 or more")
        require(self.updates_per_batch > 0, "updates_per_batch must be above 0")


class PolicyUpdate:
    def __init__(
        self,
        model: LanguageModel,
        settings: UpdateSettings,
        scorer: Scorer | None = None,
        decay_steps: float = math.inf,
    ) -> None:
        self._model, self._settings = model, settings
        self._scorer = scorer or best_scorer(model)
        self.optimizer = Optimizer(model, settings.optimizer, decay_steps)
        self._reference = model
        if settings.kl_weight and not model.has_adapters:
            self._reference = copy.deepcopy(model)
            self._reference.network.requires_grad_(False)

    def __call__(self, turns: Sequence[Turn], advantages: Sequence[float], step: int) -> dict[str, float]:
        """Metrics are means over the updates."""
        batch_tokens = sum(len(turn.ids) for turn in turns)
        # Without a KL term, a turn with no advantage has no gradient.
        pairs = [pair for pair in zip(turns, advantages, strict=True) if pair[1] or self._settings.kl_weight]
        split = self._scorer.split([turn for turn, _ in pairs], self._settings.optimizer.micro_batch_tokens)
        batches = [self._prepare([pairs[i] for i in positions]) for positions in split]
        totals: dict[str, float] = defaultdict(float)
        for _ in range(self._settings.updates_per_batch):
            metrics = self._accumulate(batches, batch_tokens) | self.optimizer.apply(step)
            for key, value in metrics.items():
                totals[key] += value / self._settings.updates_per_batch
        return dict(totals)

    def _accumulate(self, batches: Sequence["_MicroBatch"], batch_tokens: int) -> dict[str, float]:
        sums = torch.zeros(3, device=self._model.device)
        for batch in batches:
            logprobs = self._scorer(self._model, batch.turns, self._settings.temperature).logprobs
            if batch.old_logprobs is None:  # The first update runs on the weights that sampled.
                batch.old_logprobs = logprobs.detach()
            tokens = PolicyTokens(logprobs, batch.old_logprobs, batch.advantages, batch.reference_logprobs)
            result = policy_loss(tokens, batch_tokens, self._settings.clip, self._settings.kl_weight)
            torch.autograd.backward(result.loss)
            sums += torch.stack([result.loss.detach(), result.kl, result.clipped])
        return dict(zip(("loss", "kl", "clipped"), sums.tolist(), strict=True))

    @torch.no_grad()
    def _prepare(self, pairs: Sequence[tuple[Turn, float]]) -> "_MicroBatch":
        turns = [turn for turn, _ in pairs]
        advantages = torch.tensor([value for turn, value in pairs for _ in turn.ids], device=self._model.device)
        if not self._settings.kl_weight:
            return _MicroBatch(turns, advantages)
        with self._model.without_adapters() if self._model.has_adapters else nullcontext():
            return _MicroBatch(
                turns, advantages, self._scorer(self._reference, turns, self._settings.temperature).logprobs
            )


@dataclass
class _MicroBatch:
    turns: list[Turn]
    advantages: Tensor
    reference_logprobs: Tensor | None = None
    old_logprobs: Tensor | None = None
