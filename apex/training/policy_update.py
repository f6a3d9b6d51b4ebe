"""The gradient steps that GRPO takes on one batch of sampled turns."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from apex.core import Turn
from apex.core.errors import require
from apex.models import LanguageModel
from apex.models.logprobs import Scorer
from apex.models.probe import best_scorer
from apex.models.replay import replay
from apex.models.tape import Tape
from apex.training.losses import Average, PolicyTokens, Ratio, importance_weights, policy_loss, token_weights
from apex.training.optimizer import Optimizer, OptimizerSettings
from apex.training.team import Team

_CANCELLED = 1e-12
"""What rounding leaves of a group's advantages, where all its episodes have the turn."""


@dataclass(frozen=True)
class UpdateSettings:
    optimizer: OptimizerSettings
    temperature: float = 1.0
    clip: float = 0.2
    clip_high: float | None = None
    """How far the ratio may rise above 1, if not as far as `clip` lets it fall."""
    ratio: Ratio = "token"
    """With `sequence`, a turn's tokens share the geometric mean of their ratios."""
    average: Average = "token"
    """The loss is a mean over the batch's tokens; over each turn's and then the turns; or a sum over a constant."""
    kl_weight: float = 0.0
    """The reference is the planner as RL found it. 0 needs no reference."""
    updates_per_batch: int = 1
    importance_cap: float = 2.0
    """Where an engine samples from a copy of the model, a token counts by the ratio of the trainer's probability to the
    engine's, up to this. 0 makes no correction."""
    replay_tokens: int = 4096
    """On a CPU, a decoder-only model keeps what it computed for this many tokens of sampling, to spare the update
    their forward pass. It bounds memory, not the result."""

    def __post_init__(self) -> None:
        require(self.temperature > 0, "temperature must be above 0, or a group's samples are all the same")
        require(0 < self.clip < 1, "clip must be between 0 and 1")
        require(self.clip_high is None or self.clip_high > 0, "clip_high must be above 0, or null")
        require(self.kl_weight >= 0, "kl_weight must be 0 or more")
        require(self.importance_cap == 0 or self.importance_cap >= 1, "importance_cap must be 1 or more, or 0")
        require(self.replay_tokens >= 0, "replay_tokens must be 0 or more")
        require(self.updates_per_batch > 0, "updates_per_batch must be above 0")


class _Sample(NamedTuple):
    turn: Turn
    advantage: float
    weight: float


def _merged(samples: Sequence[_Sample]) -> list[_Sample]:
    """One for all the copies of a turn, with their mean advantage. While the ratio is 1, the gradient is the same."""
    copies: dict[object, list[_Sample]] = defaultdict(list)
    for sample in samples:
        copies[sample.turn.prompt_ids, sample.turn.ids].append(sample)
    means = ((own, fmean(sample.advantage for sample in own)) for own in copies.values())
    return [_Sample(own[0].turn, mean * (abs(mean) > _CANCELLED), own[0].weight * len(own)) for own, mean in means]


class PolicyUpdate:
    def __init__(
        self,
        model: LanguageModel,
        settings: UpdateSettings,
        scorer: Scorer | None = None,
        decay_steps: float = math.inf,
        team: Team | None = None,
        off_policy: bool = False,
    ) -> None:
        """`off_policy` says that turns come from a copy of the model, which may be stale or compute otherwise."""
        self._model, self._settings, self._team, self._off_policy = model, settings, team or Team(), off_policy
        self._scorer = self._team.scorer(scorer or best_scorer(model))
        plain = model.device.type == "cpu" and model.dtype == torch.float32 and not self._team.activation_checkpointing
        self._replays = settings.replay_tokens > 0 and plain and not model.encoder_decoder and not off_policy
        self._tape: Tape | None = None
        self._reference = model
        if settings.kl_weight and not model.has_adapters:
            self._reference = copy.deepcopy(model)
            self._reference.network.requires_grad_(False)
            self._team.adopt(self._reference)
        self._team.adopt(model)
        self.optimizer = Optimizer(model, settings.optimizer, decay_steps)

    @contextmanager
    def sampling(self) -> Iterator[None]:
        """Turns that are sampled in here need no forward pass in the next call's first update."""
        self._tape = Tape(self._model, self._settings.replay_tokens) if self._replays else None
        with self._tape.recording() if self._tape else nullcontext():
            yield

    def __call__(
        self, turns: Sequence[Turn], advantages: Sequence[float], step: int, longest: int = 1
    ) -> dict[str, float]:
        """`longest` is the cap on a turn's tokens. Metrics other than `replayed_tokens` are means over the updates."""
        tape, self._tape = self._tape, None
        weights = token_weights([len(turn.ids) for turn in turns], self._settings.average, longest)
        samples = [_Sample(*row) for row in zip(turns, advantages, weights, strict=True)]
        samples = _merged(samples) if self._settings.updates_per_batch == 1 else samples
        # Without a KL term, a turn with no advantage has no gradient.
        samples = [sample for sample in samples if sample.advantage or self._settings.kl_weight]
        taped = self._micro_batches([sample for sample in samples if tape and tape.holds(sample.turn)])
        rest = self._micro_batches([sample for sample in samples if not (tape and tape.holds(sample.turn))])
        totals: dict[str, float] = defaultdict(float, replayed_tokens=0)
        for _ in range(self._settings.updates_per_batch):
            sums = torch.zeros(3, device=self._model.device)
            if tape and taped:
                known = [turn for batch in taped for turn in batch.turns]
                logprobs, totals["replayed_tokens"] = replay(tape, known, self._settings.temperature)
                sums += self._backward(taped, logprobs)
            if tape:
                tape.clear()
            for batch in self._team.passes(rest):
                logprobs = self._scorer(self._model, batch.turns, self._settings.temperature).logprobs
                sums += self._backward([batch], logprobs)
            metrics = dict(zip(("loss", "kl", "clipped"), self._team.sum(sums).tolist(), strict=True))
            for key, value in (metrics | self.optimizer.apply(step)).items():
                totals[key] += value / self._settings.updates_per_batch
            tape, taped, rest = None, [], taped + rest  # The weights have changed.
        return dict(totals) | (self._gaps(rest) if self._off_policy and samples else {})

    def _gaps(self, batches: Sequence["_MicroBatch"]) -> dict[str, float]:
        """Between the trainer's log-probs and the engine's, over the tokens that were trained on."""
        gaps = torch.cat([b.old_logprobs - b.engine_logprobs for b in batches if b.old_logprobs is not None])
        capped = gaps.exp() > (self._settings.importance_cap or math.inf)
        sums = self._team.sum(torch.stack([gaps.abs().sum(), capped.sum(), torch.ones_like(gaps).sum()]))
        return dict(zip(("engine_gap", "truncated"), (sums[:2] / sums[2]).tolist(), strict=True))

    def _backward(self, batches: Sequence["_MicroBatch"], logprobs: Tensor) -> Tensor:
        """Add the gradient of these micro-batches, and return their share of the loss, the KL and the clipped."""
        settings, results = self._settings, []
        clip = (settings.clip, settings.clip_high or settings.clip)
        for batch, own in zip(batches, logprobs.split([len(batch.advantages) for batch in batches]), strict=True):
            if batch.old_logprobs is None:  # Ratios are measured from the weights before the first update.
                batch.old_logprobs = own.detach()
                if self._off_policy and (cap := settings.importance_cap):
                    batch.advantages = batch.advantages * importance_weights(own.detach(), batch.engine_logprobs, cap)
            tokens = PolicyTokens(
                own, batch.old_logprobs, batch.advantages, batch.weights, batch.numbers, batch.reference_logprobs
            )
            result = policy_loss(tokens, clip, settings.kl_weight, settings.ratio)
            results.append(torch.stack([result.loss, result.kl, result.clipped]))
        sums = torch.stack(results).sum(0)
        torch.autograd.backward(sums[0])
        return sums.detach()

    def _micro_batches(self, samples: Sequence[_Sample]) -> list["_MicroBatch"]:
        split = self._scorer.split([sample.turn for sample in samples], self._settings.optimizer.micro_batch_tokens)
        return [self._prepare([samples[i] for i in positions]) for positions in split]

    @torch.no_grad()
    def _prepare(self, samples: Sequence[_Sample]) -> "_MicroBatch":
        turns, device = [sample.turn for sample in samples], self._model.device
        lengths = torch.tensor([len(turn.ids) for turn in turns], dtype=torch.long)
        numbers = torch.arange(len(turns)).repeat_interleave(lengths).to(device)
        per_turn = torch.tensor([(s.advantage, s.weight) for s in samples], device=device).view(-1, 2)
        advantages, weights = per_turn[numbers].T
        sampled = [logprob for turn in turns for logprob in turn.logprobs] if self._off_policy else []
        batch = _MicroBatch(turns, numbers, advantages, weights, torch.tensor(sampled, device=device))
        if self._settings.kl_weight:
            with self._model.without_adapters() if self._model.has_adapters else nullcontext():
                batch.reference_logprobs = self._scorer(self._reference, turns, self._settings.temperature).logprobs
        return batch


@dataclass
class _MicroBatch:
    turns: list[Turn]
    numbers: Tensor
    advantages: Tensor
    weights: Tensor
    engine_logprobs: Tensor
    reference_logprobs: Tensor | None = None
    old_logprobs: Tensor | None = None
