"""The RL trainer, for GRPO and any other advantage and loss: collect a batch of scored plans, and update on it."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import asdict
from functools import partial
from typing import Any

from apex.core import Example
from apex.core.background import in_background
from apex.models import LanguageModel
from apex.training.distributed_context import DistributedContext
from apex.training.grpo_settings import GrpoSettings
from apex.training.loop import Schedule
from apex.training.losses import PolicyLoss, clipped_loss
from apex.training.policy_update import PolicyUpdate
from apex.training.rollouts import Batch, Collector


class GrpoTrainer:
    """A `Trainer` that gets a batch of scored rollouts from its collector at each step, and applies a policy loss."""

    schedule: Schedule

    def __init__(
        self,
        model: LanguageModel,
        collector: Collector,
        settings: GrpoSettings,
        seed: int = 0,
        workers: DistributedContext | None = None,
        publish: Callable[[], None] | None = None,
        loss: PolicyLoss = clipped_loss,
    ) -> None:
        """The collector's planner must sample from `model`, or from a copy of it that `publish` brings up to date."""
        self._collector, self._settings, self._publish = collector, settings, publish
        self._workers = workers or DistributedContext()
        if not publish and (settings.overlap or self._workers.group):
            raise ValueError("with overlap or several workers, the planner samples from a copy; give a WeightSync")
        validates = self._workers.from_main(collector.val_questions)
        self.schedule = Schedule(settings.steps, settings.validate_every if validates else 0)
        model.tune(settings.tuning, seed)
        decay_steps = settings.steps if settings.decay else math.inf
        self._update = PolicyUpdate(model, settings, None, decay_steps, self._workers, publish is not None, loss)
        self.optimizer = self._update.optimizer
        self._published = False
        self._ahead: Future[Batch] | None = None

    def step(self, step: int, questions: Sequence[Example] = ()) -> dict[str, float]:
        """Train on one batch. `questions` take the place of the step's own, unless its batch was collected ahead."""
        waits = self._refresh()
        batch = self._workers.from_main(partial(self._take, step, questions))
        started = time.perf_counter()
        metrics = self._update(batch.turns, batch.advantages, step, batch.longest, batch.temperature, batch.imitated)
        self._published = False
        return batch.metrics | metrics | waits | {"time/update": time.perf_counter() - started}

    def validate(self) -> dict[str, float]:
        self._refresh()
        return self._workers.from_main(self._collector.validate)

    def snapshot(self) -> Any:
        """Return the collector's state and any batch collected ahead, whose sampling weights no checkpoint holds."""
        return {"ahead": asdict(self._ahead.result()) if self._ahead else None, **self._collector.snapshot()}

    def restore(self, snapshot: Any) -> None:
        if snapshot["ahead"]:
            self._ahead = in_background(partial(Batch.from_json, **snapshot["ahead"]))
        self._workers.from_main(partial(self._collector.restore, snapshot))

    def _take(self, step: int, questions: Sequence[Example]) -> Batch:
        batch = self._ahead.result() if self._ahead else self._collector.collect(step, questions)
        more = self._settings.overlap and step < self._settings.steps
        self._ahead = in_background(partial(self._collector.collect, step + 1)) if more else None
        return batch

    def _refresh(self) -> dict[str, float]:
        """Give the engine the present weights, once it has finished with the old ones, and return the times taken."""
        if not self._publish or self._published:
            return {}
        started = time.perf_counter()
        self._workers.from_main(lambda: bool(self._ahead and self._ahead.result()))
        idle = time.perf_counter()
        self._publish()
        self._published = True
        return {"time/wait": idle - started, "time/publish": time.perf_counter() - idle}
