"""Supervised fine-tuning, for the planner's warm start and for the executor."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import torch

from apex.core import Chat, Prompt, Turn
from apex.core.errors import require
from apex.models import LanguageModel
from apex.models.logprobs import TokenScores
from apex.training.distributed_context import DistributedContext
from apex.training.loop import Schedule
from apex.training.losses import imitation_loss
from apex.training.offline import OfflineSettings, OfflineTrainer


@dataclass(frozen=True)
class Demonstration:
    """One SFT example: a prompt, and the reply that the model should learn to give."""

    prompt: str
    target: str
    weight: float = 1.0
    """How often it is drawn, relative to the others."""


def in_chat(demonstrations: Sequence[Demonstration], chat: Chat) -> list[Demonstration]:
    """Return the demonstrations with this chat around each prompt."""
    return [replace(each, prompt=Prompt(each.prompt, chat)) for each in demonstrations]


@dataclass(frozen=True, kw_only=True)
class SftSettings(OfflineSettings):
    """The settings of an SFT stage."""

    share: float = 1.0
    """The share of the usable training questions that the stage sees."""
    validations_per_epoch: int = 1
    """How often each epoch validates. 0 never validates, and keeps the last weights."""
    patience: int = 2
    """Stop after this many validations without a better token accuracy. 0 never stops early."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.share <= 1, "share must be above 0 and at most 1")
        for key in ("validations_per_epoch", "patience"):
            require(0 <= getattr(self, key) < math.inf, f"{key} must be 0 or more")


def _goes_on(earlier: Demonstration, later: Demonstration) -> bool:
    """Whether `later` is a further turn of the transcript that `earlier` belongs to."""
    first, second = Prompt.of(earlier.prompt), Prompt.of(later.prompt)
    return len(second.reply) > len(first.reply) and first.then(*second.reply[len(first.reply) :]) == second


class SftTrainer(OfflineTrainer):
    """A `Trainer` that minimises the cross-entropy of the demonstrations' targets.

    The turns of one transcript count as one item of a batch, so that what they share is computed once.
    """

    def __init__(
        self,
        model: LanguageModel,
        train: Sequence[Demonstration],
        val: Sequence[Demonstration],
        settings: SftSettings,
        seed: int = 0,
        workers: DistributedContext | None = None,
    ) -> None:
        starts = [i for i in range(len(train)) if not (i and _goes_on(train[i - 1], train[i]))]
        super().__init__(model, [train[i].weight for i in starts], settings, seed, workers)
        turns, self._val = self._encode(train), self._encode(val)
        self._transcripts = [turns[start:end] for start, end in pairwise([*starts, len(train)])]
        checks = settings.validations_per_epoch if val else 0
        every = math.ceil(len(starts) / settings.batch_size / checks) if checks else 0
        self.schedule = Schedule(self.schedule.steps, every, settings.patience)

    def step(self, step: int) -> dict[str, float]:
        turns = [turn for i in self._batch(step) for turn in self._transcripts[i]]
        tokens, total = sum(len(turn.ids) for turn in turns), torch.zeros((), device=self._model.device)
        for scores in self._score(turns):
            loss = imitation_loss(scores.logprobs, tokens)
            torch.autograd.backward(loss)
            total += loss.detach()
        return {"loss": self._workers.sum(total).item(), "tokens": tokens} | self.optimizer.apply(step)

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Score `val` by token accuracy, since overconfidence raises the loss while greedy outputs still improve."""
        sums = [torch.stack([-scores.logprobs.sum(), scores.is_top.sum()]) for scores in self._score(self._val)]
        means = self._workers.sum(torch.stack(sums).sum(0)) / sum(len(turn.ids) for turn in self._val)
        return dict(zip(("val_loss", "val_score"), means.tolist(), strict=True))

    def _score(self, turns: Sequence[Turn]) -> Iterator[TokenScores]:
        for batch in self._passes(turns):
            yield self._scorer(self._model, [turns[i] for i in batch])

    def _encode(self, demonstrations: Sequence[Demonstration]) -> list[Turn]:
        turns = self._model.codec.turns([d.prompt for d in demonstrations], [d.target for d in demonstrations])
        for turn in turns:
            self._model.check_length(len(turn.prompt_ids), len(turn.ids))
        return turns
