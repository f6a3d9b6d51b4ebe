"""The gradient steps that RL takes on one batch of sampled turns."""

import copy
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from apex.core import Turn
from apex.core.errors import require
from apex.models import LanguageModel
from apex.models.fast.probe import best_scorer
from apex.models.fast.tree_scorer import sharing_prefix
from apex.models.logprobs import Scorer
from apex.rl.losses import (
    Average,
    PolicyLoss,
    PolicyTokens,
    checked_loss,
    clipped_loss,
    importance_weights,
    kl_estimate,
    token_weights,
)
from apex.rl.records import Batch
from apex.rl.replay import SelfImitationSettings
from apex.training.distributed_context import DistributedContext
from apex.training.optimizer import Optimizer, OptimizerSettings

_CANCELLED = 1e-12
"""A mean advantage below this is rounding error, as where all of a group's episodes have the same turn."""


@dataclass(frozen=True)
class UpdateSettings:
    """The settings of the gradient steps on one batch of rollouts."""

    optimizer: OptimizerSettings
    average: Average = "token"
    """The loss is a mean over the batch's tokens; over each turn's and then the turns; or a sum over a constant."""
    kl_weight: float = 0.0
    """The weight of the KL divergence from the policy as it was before RL. 0 needs no reference model."""
    updates_per_batch: int = 1
    importance_cap: float = 2.0
    """Where an engine samples from a copy of the model, a token counts by the ratio of the trainer's probability to the
    engine's, up to this. 0 makes no correction."""
    self_imitation: SelfImitationSettings = SelfImitationSettings()

    def __post_init__(self) -> None:
        require(self.kl_weight >= 0, "kl_weight must be 0 or more")
        require(self.importance_cap == 0 or self.importance_cap >= 1, "importance_cap must be 1 or more, or 0")
        require(self.updates_per_batch > 0, "updates_per_batch must be above 0")


class _Sample(NamedTuple):
    turn: Turn
    advantages: tuple[float, ...]
    """An advantage for each of the turn's tokens."""
    weight: float


def _merged(samples: Sequence[_Sample]) -> list[_Sample]:
    """Replace the copies of a turn by one that has their mean advantages and their summed weight."""
    copies: dict[object, list[_Sample]] = defaultdict(list)
    for sample in samples:
        copies[sample.turn.prompt_ids, sample.turn.ids].append(sample)
    merged = []
    for first, *others in copies.values():
        means = map(fmean, zip(first.advantages, *(other.advantages for other in others), strict=True))
        advantages = tuple(mean * (abs(mean) > _CANCELLED) for mean in means)
        merged.append(_Sample(first.turn, advantages, first.weight * (1 + len(others))))
    return merged


class PolicyUpdate:
    """An update that applies a policy loss, and a KL term if there is one, to turns with their advantages."""

    def __init__(
        self,
        model: LanguageModel,
        settings: UpdateSettings,
        scorer: Scorer | None = None,
        decay_steps: float = math.inf,
        workers: DistributedContext | None = None,
        off_policy: bool = False,
        loss: PolicyLoss = clipped_loss,
    ) -> None:
        """`off_policy` says that turns come from a copy of the model, which may be stale or compute otherwise."""
        self._model = model
        self._settings = settings
        self._off_policy = off_policy
        self._workers = workers or DistributedContext()
        self._scorer = self._workers.scorer(scorer or best_scorer(model))
        self._budget = self._workers.micro_batch_tokens(model, settings.optimizer.micro_batch_tokens, on_a_cpu=1024)
        self._loss = loss
        self._reference = model
        if settings.kl_weight and not model.has_adapters:
            self._reference = copy.deepcopy(model)
            self._reference.network.requires_grad_(False)
            self._workers.prepare(self._reference)
        self._workers.prepare(model)
        self.optimizer = Optimizer(model, settings.optimizer, decay_steps)

    def __call__(self, batch: Batch) -> dict[str, float]:
        """Update the weights, and return metrics, which are means over the batch's updates."""
        samples, replayed = self._samples(batch)
        sampled = self._micro_batches(samples, batch.temperature)
        imitated = self._micro_batches(replayed, batch.temperature, imitates=True) if replayed else []
        totals: dict[str, float] = defaultdict(float)
        for _ in range(self._settings.updates_per_batch):
            metrics = self._accumulate_gradient(sampled + imitated, batch.temperature)
            for name, value in (metrics | self.optimizer.apply(batch.step)).items():
                totals[name] += value / self._settings.updates_per_batch
        return dict(totals) | (self._gaps(sampled) if self._off_policy and samples else {})

    def _samples(self, batch: Batch) -> tuple[list[_Sample], list[_Sample]]:
        """Return the sampled turns that need computing, which get the policy loss, and those that are imitated."""
        settings = self._settings
        lengths = [len(turn.ids) for turn in batch.turns]
        replayed_lengths = [len(turn.ids) for turn, _ in batch.replayed]
        weights = iter(token_weights(lengths, settings.average, batch.max_new_tokens, replayed_lengths))

        def sample(turn: Turn, advantage: float | Sequence[float]) -> _Sample:
            by_token = tuple(advantage) if isinstance(advantage, Sequence) else (advantage,) * len(turn.ids)
            return _Sample(turn, by_token, next(weights))

        samples = [sample(turn, advantage) for turn, advantage in zip(batch.turns, batch.advantages, strict=True)]
        replayed = [sample(turn, settings.self_imitation.weight * advantage) for turn, advantage in batch.replayed]
        if getattr(self._loss, "linear_in_advantage", False):
            samples = _merged(samples) if settings.updates_per_batch == 1 else samples
            samples = [sample for sample in samples if any(sample.advantages) or settings.kl_weight]
        return samples, replayed

    def _accumulate_gradient(self, micro_batches: Sequence["_MicroBatch"], temperature: float) -> dict[str, float]:
        """Run the micro-batches forward and backward, and return their metrics, summed over the workers."""
        zero = partial(torch.zeros, (), device=self._model.device)
        sums: dict[str, Tensor] = defaultdict(zero, loss=zero(), kl=zero())
        with sharing_prefix(self._scorer, self._model, [each.turns for each in micro_batches]) as scorer:
            for micro_batch in self._workers.passes(micro_batches):
                logprobs = scorer(self._model, micro_batch.turns, temperature).logprobs
                torch.autograd.backward(self._loss_of(micro_batch, logprobs, sums))
        names = list(dict.fromkeys(name for names in self._workers.all_gather(list(sums)) for name in names))
        return dict(zip(names, self._workers.sum(torch.stack([sums[name] for name in names])).tolist(), strict=True))

    def _gaps(self, batches: Sequence["_MicroBatch"]) -> dict[str, float]:
        """Measure how far the trainer's log-probs are from the engine's, over the tokens that were trained on."""
        gaps = torch.cat([b.old_logprobs - b.engine_logprobs for b in batches if b.old_logprobs is not None])
        capped = gaps.exp() > (self._settings.importance_cap or math.inf)
        sums = self._workers.sum(torch.stack([gaps.abs().sum(), capped.sum(), torch.ones_like(gaps).sum()]))
        return dict(zip(("engine_gap", "truncated"), (sums[:2] / sums[2]).tolist(), strict=True))

    def _loss_of(self, batch: "_MicroBatch", logprobs: Tensor, sums: dict[str, Tensor]) -> Tensor:
        """Return a micro-batch's loss, and add it and its metrics to `sums`."""
        if batch.old_logprobs is None:  # Ratios are measured from the weights before the first update.
            batch.old_logprobs = logprobs.detach()
        if batch.imitates:
            loss = -(logprobs * batch.advantages * batch.weights).sum()
            sums["self_imitation"] += loss.detach()
            return loss
        if not batch.turns:  # It only keeps this worker in step with the others.
            return logprobs.sum()
        weights, reference = batch.weights, batch.reference_logprobs
        if self._off_policy and (cap := self._settings.importance_cap):
            weights = weights * importance_weights(batch.old_logprobs, batch.engine_logprobs, cap)
        tokens = PolicyTokens(logprobs, batch.old_logprobs, batch.advantages, weights, batch.numbers, reference)
        loss, metrics = checked_loss(self._loss, tokens)
        if reference is not None:
            kl = (kl_estimate(logprobs, reference) * batch.weights).sum()
            loss, metrics = loss + self._settings.kl_weight * kl, {**metrics, "kl": kl}
        for name, value in {**metrics, "loss": loss}.items():
            sums[name] += value.detach()
        return loss

    def _micro_batches(
        self, samples: Sequence[_Sample], temperature: float, imitates: bool = False
    ) -> list["_MicroBatch"]:
        split = self._scorer.split([sample.turn for sample in samples], self._budget)
        return [self._prepare([samples[i] for i in positions], temperature, imitates) for positions in split]

    @torch.no_grad()
    def _prepare(self, samples: Sequence[_Sample], temperature: float, imitates: bool) -> "_MicroBatch":
        turns, device = [sample.turn for sample in samples], self._model.device
        lengths = torch.tensor([len(turn.ids) for turn in turns], dtype=torch.long)
        numbers = torch.arange(len(turns)).repeat_interleave(lengths).to(device)
        advantages = torch.tensor([value for sample in samples for value in sample.advantages], device=device)
        weights = torch.tensor([sample.weight for sample in samples], device=device)[numbers]
        sampled = [logprob for turn in turns for logprob in turn.logprobs] if self._off_policy else []
        batch = _MicroBatch(turns, numbers, advantages, weights, torch.tensor(sampled, device=device), imitates)
        if self._settings.kl_weight and not imitates:
            with self._model.without_adapters() if self._model.has_adapters else nullcontext():
                batch.reference_logprobs = self._scorer(self._reference, turns, temperature).logprobs
        return batch


@dataclass
class _MicroBatch:
    turns: list[Turn]
    numbers: Tensor
    advantages: Tensor
    weights: Tensor
    engine_logprobs: Tensor
    imitates: bool
    reference_logprobs: Tensor | None = None
    old_logprobs: Tensor | None = None
