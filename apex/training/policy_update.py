"""The gradient steps that RL takes on one batch of sampled turns."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import compress
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from apex.core import Turn
from apex.core.errors import require
from apex.models import LanguageModel
from apex.models.fast.activation_cache import ActivationCache
from apex.models.fast.probe import best_scorer
from apex.models.fast.replay import replay
from apex.models.logprobs import Scorer
from apex.training.advantages import Advantages
from apex.training.distributed_context import DistributedContext
from apex.training.losses import (
    Average,
    PolicyLoss,
    PolicyTokens,
    checked_loss,
    clipped_loss,
    importance_weights,
    kl_estimate,
    token_weights,
)
from apex.training.optimizer import Optimizer, OptimizerSettings
from apex.training.self_imitation import SelfImitationSettings

_CANCELLED = 1e-12
"""A mean advantage below this is rounding error, as where all of a group's episodes have the same turn."""


@dataclass(frozen=True)
class UpdateSettings:
    """The settings of the gradient steps on one batch of rollouts."""

    optimizer: OptimizerSettings
    temperature: float = 1.0
    average: Average = "token"
    """The loss is a mean over the batch's tokens; over each turn's and then the turns; or a sum over a constant."""
    kl_weight: float = 0.0
    """The weight of the KL divergence from the policy as it was before RL. 0 needs no reference model."""
    updates_per_batch: int = 1
    importance_cap: float = 2.0
    """Where an engine samples from a copy of the model, a token counts by the ratio of the trainer's probability to the
    engine's, up to this. 0 makes no correction."""
    self_imitation: SelfImitationSettings = SelfImitationSettings()
    replay_tokens: int = 4096
    """On a CPU, a decoder-only model keeps what it computed for this many tokens of sampling, to spare the update
    their forward pass. It bounds memory, not the result."""

    def __post_init__(self) -> None:
        require(self.temperature > 0, "temperature must be above 0, or a group's samples are all the same")
        require(self.kl_weight >= 0, "kl_weight must be 0 or more")
        require(self.importance_cap == 0 or self.importance_cap >= 1, "importance_cap must be 1 or more, or 0")
        require(self.replay_tokens >= 0, "replay_tokens must be 0 or more")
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
    means = ((own, map(fmean, zip(*(sample.advantages for sample in own), strict=True))) for own in copies.values())
    return [
        _Sample(own[0].turn, tuple(mean * (abs(mean) > _CANCELLED) for mean in row), own[0].weight * len(own))
        for own, row in means
    ]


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
        self._model, self._settings, self._off_policy = model, settings, off_policy
        self._workers = workers or DistributedContext()
        self._scorer = self._workers.scorer(scorer or best_scorer(model))
        self._budget = self._workers.micro_batch_tokens(model, settings.optimizer.micro_batch_tokens, on_a_cpu=512)
        plain = (
            model.device.type == "cpu" and model.dtype == torch.float32 and not self._workers.activation_checkpointing
        )
        self._replays = settings.replay_tokens > 0 and plain and not model.encoder_decoder and not off_policy
        self._activations: ActivationCache | None = None
        self._loss, self._reference = loss, model
        if settings.kl_weight and not model.has_adapters:
            self._reference = copy.deepcopy(model)
            self._reference.network.requires_grad_(False)
            self._workers.prepare(self._reference)
        self._workers.prepare(model)
        self.optimizer = Optimizer(model, settings.optimizer, decay_steps)

    @contextmanager
    def sampling(self) -> Iterator[None]:
        """Cache the activations of the turns sampled in the block, to spare the next update their forward pass."""
        self._activations = ActivationCache(self._model, self._settings.replay_tokens) if self._replays else None
        with self._activations.recording() if self._activations else nullcontext():
            yield

    def __call__(
        self,
        turns: Sequence[Turn],
        advantages: Advantages,
        step: int,
        longest: int = 1,
        temperature: float = 0.0,
        imitated: Sequence[Turn] = (),
    ) -> dict[str, float]:
        """Update the weights, and return metrics. All but `replayed_tokens` are means over the batch's updates.

        `longest` is the most tokens that a turn may have, and `temperature` is the one at which the turns were sampled,
        if it is not that of the settings. The `imitated` turns get a cross-entropy loss, and not the policy loss.
        """
        temperature = temperature or self._settings.temperature
        activations, self._activations = self._activations, None
        weights = token_weights([len(turn.ids) for turn in (*turns, *imitated)], self._settings.average, longest)
        gain = self._settings.self_imitation.weight
        kept = [_Sample(t, (gain,) * len(t.ids), w) for t, w in zip(imitated, weights[len(turns) :], strict=True)]
        samples = [
            _Sample(turn, tuple(own) if isinstance(own, Sequence) else (own,) * len(turn.ids), weight)
            for turn, own, weight in zip(turns, advantages, weights[: len(turns)], strict=True)
        ]
        if getattr(self._loss, "linear_in_advantage", False):
            samples = _merged(samples) if self._settings.updates_per_batch == 1 else samples
            samples = [sample for sample in samples if any(sample.advantages) or self._settings.kl_weight]
        held = [bool(activations and activations.holds(sample.turn)) for sample in samples]
        cached = self._micro_batches(list(compress(samples, held)), temperature)
        rest = self._micro_batches([s for s, is_held in zip(samples, held, strict=True) if not is_held], temperature)
        imitations = self._micro_batches(kept, temperature, imitates=True) if kept else []
        totals: dict[str, float] = defaultdict(float, replayed_tokens=0)
        for _ in range(self._settings.updates_per_batch):
            zero = partial(torch.zeros, (), device=self._model.device)
            sums: dict[str, Tensor] = defaultdict(zero, loss=zero(), kl=zero())
            if activations and cached:
                known = [turn for batch in cached for turn in batch.turns]
                logprobs, totals["replayed_tokens"] = replay(activations, known, temperature)
                self._backward(cached, logprobs, sums)
            if activations:
                activations.clear()
            for batch in self._workers.passes(rest + imitations):
                logprobs = self._scorer(self._model, batch.turns, temperature).logprobs
                self._backward([batch], logprobs, sums)
            names = list(dict.fromkeys(name for own in self._workers.all_gather(list(sums)) for name in own))
            metrics = dict(zip(names, self._workers.sum(torch.stack([sums[n] for n in names])).tolist(), strict=True))
            for key, value in (metrics | self.optimizer.apply(step)).items():
                totals[key] += value / self._settings.updates_per_batch
            activations, cached, rest = None, [], cached + rest  # The weights have changed.
        return dict(totals) | (self._gaps(rest) if self._off_policy and samples else {})

    def _gaps(self, batches: Sequence["_MicroBatch"]) -> dict[str, float]:
        """Measure how far the trainer's log-probs are from the engine's, over the tokens that were trained on."""
        gaps = torch.cat([b.old_logprobs - b.engine_logprobs for b in batches if b.old_logprobs is not None])
        capped = gaps.exp() > (self._settings.importance_cap or math.inf)
        sums = self._workers.sum(torch.stack([gaps.abs().sum(), capped.sum(), torch.ones_like(gaps).sum()]))
        return dict(zip(("engine_gap", "truncated"), (sums[:2] / sums[2]).tolist(), strict=True))

    def _backward(self, batches: Sequence["_MicroBatch"], logprobs: Tensor, sums: dict[str, Tensor]) -> None:
        """Add the gradient of these micro-batches to the weights', and their loss and metrics to `sums`."""
        losses = []
        for batch, own in zip(batches, logprobs.split([len(batch.advantages) for batch in batches]), strict=True):
            if batch.old_logprobs is None:  # Ratios are measured from the weights before the first update.
                batch.old_logprobs = own.detach()
            if batch.imitates:
                losses.append(-(own * batch.advantages * batch.weights).sum())
                sums["self_imitation"] += losses[-1].detach()
                continue
            if not batch.turns:  # It only keeps this worker in step with the others.
                losses.append(own.sum())
                continue
            weights, reference = batch.weights, batch.reference_logprobs
            if self._off_policy and (cap := self._settings.importance_cap):
                weights = weights * importance_weights(batch.old_logprobs, batch.engine_logprobs, cap)
            loss, metrics = checked_loss(
                self._loss, PolicyTokens(own, batch.old_logprobs, batch.advantages, weights, batch.numbers, reference)
            )
            if reference is not None:
                kl = (kl_estimate(own, reference) * batch.weights).sum()
                loss, metrics = loss + self._settings.kl_weight * kl, {**metrics, "kl": kl}
            losses.append(loss)
            for name, value in {**metrics, "loss": loss}.items():
                sums[name] += value.detach()
        torch.autograd.backward(torch.stack(losses).sum())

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
