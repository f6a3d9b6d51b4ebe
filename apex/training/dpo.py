"""Step-level DPO: the loss is over a step's own tokens, since the chain before it is in its prompts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from apex.core import Turn
from apex.core.errors import require
from apex.models import LanguageModel
from apex.training.distributed_context import DistributedContext
from apex.training.losses import dpo_loss
from apex.training.offline import OfflineSettings, OfflineTrainer


@dataclass(frozen=True)
class Preference:
    """A chosen and a rejected step from the same state, each as the turns that were sampled for it."""

    chosen: tuple[Turn, ...]
    rejected: tuple[Turn, ...]
    weight: float = 1.0
    """How often it is drawn, relative to the others."""


@dataclass(frozen=True, kw_only=True)
class DpoSettings(OfflineSettings):
    """The settings of DPO. Its batch size counts pairs."""

    beta: float = 0.1
    imitation: float = 0.0
    """The weight of the chosen step's negative log-likelihood. DPO alone may make both steps of a pair less likely."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.beta < math.inf, "beta must be above 0")
        require(0 <= self.imitation < math.inf, "imitation must be 0 or more")


class DpoTrainer(OfflineTrainer):
    """A `Trainer` that applies the DPO loss to a fixed set of preferences."""

    def __init__(
        self,
        model: LanguageModel,
        train: Sequence[Preference],
        settings: DpoSettings,
        seed: int = 0,
        workers: DistributedContext | None = None,
    ) -> None:
        """The reference is `model` as it is now. Its log-probs are taken once, so no copy of it is kept."""
        super().__init__(model, [pair.weight for pair in train], settings, seed, workers)
        self._train, self._settings = train, settings
        turns, sides = _laid_out(train)
        self._reference = self._logprobs(turns).cpu()[sides].sum(-1)

    def step(self, step: int) -> dict[str, float]:
        """Train on one batch in two passes, since a pair's turns may fall in different micro-batches or workers.

        The first finds the loss's gradient for each turn's log-prob, and the second carries that back into the weights.
        """
        settings, positions = self._settings, self._batch(step)
        turns, sides = _laid_out([self._train[i] for i in positions])
        by_turn = self._logprobs(turns).cpu().requires_grad_()
        logprobs, reference = by_turn[sides].sum(-1), self._reference[positions]
        loss = dpo_loss(logprobs, reference, settings.beta, settings.imitation).mean()
        slopes = torch.autograd.grad(loss, by_turn)[0].to(self._model.device)
        for owners, tokens in self._score(turns):
            torch.autograd.backward((slopes[owners] * tokens).sum())
        chosen, rejected = (logprobs.detach() - reference).T
        means = {"loss": loss, "chosen": chosen, "rejected": rejected, "accuracy": (chosen > rejected).float()}
        return {name: values.mean().item() for name, values in means.items()} | self.optimizer.apply(step)

    @torch.no_grad()
    def _logprobs(self, turns: Sequence[Turn]) -> Tensor:
        """Return each turn's log-prob as [turns + 1]. The last entry is 0, for padding."""
        sums = torch.zeros(len(turns) + 1, device=self._model.device)
        for owners, tokens in self._score(turns):
            sums.index_add_(0, owners, tokens)
        return self._workers.sum(sums)

    def _score(self, turns: Sequence[Turn]) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield, for each micro-batch, each token's turn and each token's log-prob, both as [tokens]."""
        for batch in self._passes(turns):
            owners = torch.tensor([i for i in batch for _ in turns[i].ids], dtype=torch.long, device=self._model.device)
            yield owners, self._scorer(self._model, [turns[i] for i in batch]).logprobs


def _laid_out(pairs: Sequence[Preference]) -> tuple[list[Turn], Tensor]:
    """Return the distinct turns, and positions among them as [pairs, 2, most turns of a step], padded with -1."""
    steps = [step for pair in pairs for step in (pair.chosen, pair.rejected)]
    places = {turn: i for i, turn in enumerate(dict.fromkeys(turn for step in steps for turn in step))}
    width = max(map(len, steps))
    rows = [[places[turn] for turn in step] + [-1] * (width - len(step)) for step in steps]
    return list(places), torch.tensor(rows).view(len(pairs), 2, width)
