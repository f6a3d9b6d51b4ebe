"""What all training shares on the driver: step, validate, keep the best weights, checkpoint, resume."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

from apex.core.termination import Terminated
from apex.models import LanguageModel
from apex.training.checkpoints import Checkpoints
from apex.training.distributed_context import DistributedContext
from apex.training.learner import Best, Learner, Progress
from apex.training.optimizer import Optimizer


class Steps(Protocol):
    """One training algorithm, which `fit` runs step by step."""

    def step(self, step: int) -> dict[str, float]:
        """Train on batch `step`, counted from 1, and return metrics. All randomness comes from the seed and `step`."""

    def validate(self) -> dict[str, float]:
        """Return metrics on `val`. The weights with the highest `val_score` are kept."""

    def snapshot(self) -> Any:
        """Return whatever a later step depends on besides the optimizer's state, as JSON data."""

    def restore(self, snapshot: Any) -> None:
        """Go back to the state that `snapshot` returned."""


class Trainer(Steps, Protocol):
    """An algorithm whose steps run beside the model, on every worker."""

    schedule: "Schedule"
    optimizer: Optimizer
    """The optimizer, whose weights and moments go into checkpoints."""


class Observer(Protocol):
    """A receiver of the training loop's progress and metrics."""

    def begin(self, after_step: int, total_steps: int) -> None:
        """Note that training goes on after this step, or -1 at a fresh start. Any later records are out of date."""

    def record(self, step: int, metrics: Mapping[str, float]) -> None:
        """Record the metrics of one step."""


@dataclass(frozen=True)
class Schedule:
    """How long to train, and how often to validate."""

    steps: int
    validate_every: int = 0
    """The number of steps between validations. 0 never validates, and keeps the last weights."""
    patience: int = 0
    """Stop after this many validations without a new best. 0 never stops early."""
    choose: bool = True
    """Whether validation chooses the weights and may stop training. If not, it is only logged."""


@dataclass(frozen=True)
class FitResult:
    """How training ended: its last step, the step whose weights were kept, and whether patience ran out."""

    steps: int
    chosen_step: int
    stopped_early: bool


def fit(
    trainer: Steps,
    schedule: Schedule,
    learner: Learner | None = None,
    observer: Observer | None = None,
    must_stop: Callable[[], bool] = lambda: False,
) -> FitResult:
    """Train to the end of `schedule`, from the learner's latest checkpoint if any. It is left with the chosen weights.

    A `Trainer` in this process needs no learner, and then has no checkpoints. If `must_stop` says so after a step, that
    step gets a checkpoint, and `Terminated` is raised.
    """
    learner = learner or Learner(cast(Trainer, trainer).optimizer)
    step, best = -1, None
    if resumed := learner.resume():
        step = resumed.step
        best = resumed.best if schedule.choose else None
        trainer.restore(resumed.snapshot)
    if observer:
        observer.begin(step, schedule.steps)

    def exhausted() -> bool:
        return best is not None and 0 < schedule.patience <= best.stale

    while step < schedule.steps and not exhausted():
        step += 1
        started = time.perf_counter()
        metrics = trainer.step(step) if step else {}  # Step 0 only validates the starting weights.
        if schedule.validate_every and (step % schedule.validate_every == 0 or step == schedule.steps):
            metrics |= trainer.validate()
            if schedule.choose and metrics["val_score"] > (best.score if best else -math.inf):
                best = Best(step, metrics["val_score"])
                learner.keep_best()
            elif best and step > best.step:
                best = replace(best, stale=best.stale + 1)
        if observer and metrics:
            observer.record(step, metrics | {"seconds": time.perf_counter() - started})
        stopping = must_stop()
        if step and (stopping or learner.checkpoint_is_due(step, schedule.steps)):
            learner.save_checkpoint(Progress(step, best, trainer.snapshot()))
        if stopping:
            raise Terminated
    if best:
        learner.load_best()
    return FitResult(step, best.step if best else step, exhausted())


class TrainerLearner(Learner):
    """A `Learner` that holds a whole `Trainer`, such as SFT's, whose steps need nothing from the driver."""

    def __init__(
        self,
        model: LanguageModel,
        checkpoints: Checkpoints,
        workers: DistributedContext,
        *,
        trainer: Callable[..., Trainer],
    ) -> None:
        self._trainer = trainer(model=model, workers=workers)
        super().__init__(self._trainer.optimizer, checkpoints, workers)

    def step(self, step: int) -> dict[str, float]:
        return self._trainer.step(step)

    def validate(self) -> dict[str, float]:
        return self._trainer.validate()

    def snapshot(self) -> Any:
        return self._trainer.snapshot()

    def restore(self, snapshot: Any) -> None:
        self._trainer.restore(snapshot)

    def schedule(self) -> Schedule:
        """Return the trainer's schedule."""
        return self._trainer.schedule
