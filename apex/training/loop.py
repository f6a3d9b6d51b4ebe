"""The loop that every trainer shares: step, validate, keep the best weights, checkpoint, resume."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from torch import Tensor

from apex.core.termination import Terminated
from apex.training.checkpoints import Checkpoints
from apex.training.optimizer import Optimizer


class Trainer(Protocol):
    """One training algorithm, which `fit` runs step by step."""

    optimizer: Optimizer
    """The optimizer, whose weights and moments go into checkpoints."""

    def step(self, step: int) -> dict[str, float]:
        """Train on batch `step`, counted from 1, and return metrics. All randomness comes from the seed and `step`."""

    def validate(self) -> dict[str, float]:
        """Return metrics on `val`. The weights with the highest `val_score` are kept."""

    def snapshot(self) -> Any:
        """Return whatever a later step depends on besides the optimizer's state, as JSON data."""

    def restore(self, snapshot: Any) -> None:
        """Go back to the state that `snapshot` returned."""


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


@dataclass
class _Best:
    step: int = 0
    score: float = float("-inf")
    stale: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)
    stored: bool = False


def fit(
    trainer: Trainer,
    schedule: Schedule,
    checkpoints: Checkpoints | None = None,
    observer: Observer | None = None,
    must_stop: Callable[[], bool] = lambda: False,
) -> FitResult:
    """Train to the end of `schedule`, from the latest checkpoint if any. The model is left with the chosen weights.

    If `must_stop` says so after a step, that step gets a checkpoint, and `Terminated` is raised.
    """
    step, best = _resume(trainer, checkpoints)
    if not schedule.choose:
        best = _Best()
    if observer:
        observer.begin(step, schedule.steps)

    def exhausted() -> bool:
        return 0 < schedule.patience <= best.stale

    while step < schedule.steps and not exhausted():
        step += 1
        started = time.perf_counter()
        metrics = trainer.step(step) if step else {}  # Step 0 only validates the starting weights.
        if schedule.validate_every and (step % schedule.validate_every == 0 or step == schedule.steps):
            metrics |= trainer.validate()
            best.stale += schedule.choose and step > best.step
            if schedule.choose and metrics["val_score"] > best.score:
                best = _Best(step, metrics["val_score"], 0, trainer.optimizer.copy_weights())
        if observer and metrics:
            observer.record(step, metrics | {"seconds": time.perf_counter() - started})
        stopping = must_stop()
        if checkpoints and step and (stopping or checkpoints.is_due(step, schedule.steps)):
            _save(step, trainer, best, checkpoints)
        if stopping:
            raise Terminated
    if best.weights:
        trainer.optimizer.load_weights(best.weights)
    return FitResult(step, best.step if best.weights else step, exhausted())


def _save(step: int, trainer: Trainer, best: _Best, checkpoints: Checkpoints) -> None:
    if best.weights and not best.stored:
        checkpoints.of_best().save(best.step, best.weights, lambda: {"score": best.score})
        best.stored = True
    chosen = {"best": [best.step, best.score, best.stale] if best.weights else None, "best_apart": True}
    checkpoints.save(step, trainer.optimizer.state(), lambda: chosen | {"snapshot": trainer.snapshot()})


def _resume(trainer: Trainer, checkpoints: Checkpoints | None) -> tuple[int, _Best]:
    facts = checkpoints.latest() if checkpoints else None
    if checkpoints is None or facts is None:
        return -1, _Best()
    best = _Best(*facts["best"]) if facts["best"] else _Best()
    best.weights = trainer.optimizer.copy_weights() if facts["best"] else {}
    trainer.restore(facts["snapshot"])
    if facts.get("trimmed"):  # The model was loaded with these weights, which are also the best.
        return facts["step"], best
    inside = {} if "best_apart" in facts else best.weights  # Release 0.1.0 kept them in every checkpoint.
    checkpoints.load(facts["step"], trainer.optimizer.state() | {f"best/{name}": w for name, w in inside.items()})
    return facts["step"], _load_best(best, checkpoints.of_best()) if best.weights and not inside else best


def _load_best(best: _Best, store: Checkpoints) -> _Best:
    """Fill in the best weights, which may be of a step past the checkpoint. With none left, the choice restarts."""
    if (facts := store.latest()) is None:
        return _Best()
    store.load(facts["step"], best.weights)
    return _Best(facts["step"], facts["score"], best.stale * (facts["step"] == best.step), best.weights, True)
