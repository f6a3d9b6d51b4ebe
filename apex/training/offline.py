"""The base of the trainers that go through a fixed set of items, such as SFT and DPO."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from apex.core import Turn
from apex.core.errors import require
from apex.models import LanguageModel, Tuning
from apex.models.fast.probe import best_scorer
from apex.training.distributed_context import DistributedContext
from apex.training.epoch_sampler import EpochSampler
from apex.training.loop import Schedule
from apex.training.optimizer import Optimizer, OptimizerSettings


@dataclass(frozen=True)
class OfflineSettings:
    """The settings that every trainer over a fixed set of items has."""

    optimizer: OptimizerSettings
    tuning: Tuning = Tuning()
    epochs: float = 1.0
    """The most passes over the items. 0 skips the stage."""
    decay: bool = False
    """Whether the learning rate falls to 0 over `epochs`. It suits a stage that is not expected to stop early."""
    batch_size: int = 8

    def __post_init__(self) -> None:
        require(self.batch_size > 0, "batch_size must be above 0")
        require(0 <= self.epochs < math.inf, "epochs must be 0 or more")


class OfflineTrainer:
    """A base `Trainer` that draws batches from a fixed set of items. A subclass adds `step`."""

    schedule: Schedule

    def __init__(
        self,
        model: LanguageModel,
        weights: Sequence[float],
        settings: OfflineSettings,
        seed: int,
        workers: DistributedContext | None,
    ) -> None:
        """`weights` say how often each item is drawn."""
        require(weights, "there is nothing to train on; give at least one item")
        self._model, self._workers, self._offline = model, workers or DistributedContext(), settings
        self._sampler = EpochSampler(len(weights), seed, weights=weights)
        self.schedule = Schedule(math.ceil(settings.epochs * (len(weights) / settings.batch_size)))
        model.tune(settings.tuning, seed)
        self._scorer = self._workers.scorer(best_scorer(model))
        self._budget = self._workers.micro_batch_tokens(model, settings.optimizer.micro_batch_tokens, on_a_cpu=768)
        self._workers.prepare(model)
        self.optimizer = Optimizer(model, settings.optimizer, self.schedule.steps if settings.decay else math.inf)

    def validate(self) -> dict[str, float]:
        raise ValueError("its schedule makes no choice on val")

    def snapshot(self) -> None:
        """Return nothing, since the weights and the step are the whole state."""

    def restore(self, snapshot: None) -> None:
        """Do nothing, since the snapshot is empty."""

    def _batch(self, step: int) -> list[int]:
        return self._sampler.batch(step, self._offline.batch_size)

    def _passes(self, turns: Sequence[Turn]) -> Iterator[list[int]]:
        """Yield the positions of this worker's turns, a micro-batch at a time."""
        return self._workers.passes(self._scorer.split(turns, self._budget))
