"""The side of training that holds the model. It is passive: the driver calls it, and it never calls the driver.

With several workers there is one learner on each, and all of them get every call.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from apex.models import LanguageModel, Tuning
from apex.models.updates import write_update
from apex.training.checkpoints import Checkpoints
from apex.training.distributed_context import DistributedContext
from apex.training.optimizer import Optimizer
from apex.training.shards import whole


@dataclass(frozen=True)
class Best:
    """The step whose weights have done best on `val`."""

    step: int
    score: float
    stale: int = 0
    """The number of validations since."""


@dataclass(frozen=True)
class Progress:
    """What a checkpoint holds besides tensors."""

    step: int
    best: Best | None
    snapshot: Any


class Learner:
    """A model's weights in training: their checkpoints, the best of them, and their way to an engine or a folder."""

    def __init__(
        self, optimizer: Optimizer, checkpoints: Checkpoints | None = None, workers: DistributedContext | None = None
    ) -> None:
        self.optimizer = optimizer
        self._checkpoints = checkpoints
        self._workers = workers or DistributedContext()
        self._best_weights: dict[str, Tensor] = {}
        self._best_is_saved = False

    def keep_best(self) -> None:
        """Copy the present weights, as the best so far."""
        self._best_weights = self.optimizer.copy_weights()
        self._best_is_saved = False

    def load_best(self) -> None:
        """Go back to the best weights."""
        self.optimizer.load_weights(self._best_weights)

    def checkpoint_is_due(self, step: int, last: int) -> bool:
        """Whether this step gets a checkpoint, in training that ends with the step `last`."""
        return bool(self._checkpoints and self._checkpoints.is_due(step, last))

    def save_checkpoint(self, progress: Progress) -> None:
        """Write a checkpoint, if it keeps any."""
        if self._checkpoints is None:
            return
        best = progress.best
        if best and not self._best_is_saved:
            self._checkpoints.of_best().save(best.step, self._best_weights, lambda: {"score": best.score})
            self._best_is_saved = True
        facts = {"best": best and astuple(best), "best_apart": True, "snapshot": progress.snapshot}
        self._checkpoints.save(progress.step, self.optimizer.state(), lambda: facts)

    def resume(self) -> Progress | None:
        """Load the latest checkpoint that is intact, if there is one."""
        facts = self._checkpoints.latest() if self._checkpoints else None
        if self._checkpoints is None or facts is None:
            return None
        progress = Progress(facts["step"], Best(*facts["best"]) if facts["best"] else None, facts["snapshot"])
        if progress.best:
            self.keep_best()
        if facts.get("trimmed"):  # The model was loaded with these weights, which are also the best.
            return progress
        inside = {} if "best_apart" in facts else self._best_weights  # Release 0.1.0 kept them in every checkpoint.
        tensors = self.optimizer.state() | {f"best/{name}": weight for name, weight in inside.items()}
        self._checkpoints.load(progress.step, tensors)
        if progress.best and not inside:
            return replace(progress, best=self._load_saved_best(progress.best, self._checkpoints.of_best()))
        return progress

    def export_weights(self, folder: Path, pack: Callable[[Mapping[str, Tensor]], Any] | None = None) -> Any:
        """Hand over the weights for an engine: a whole model as `pack(weights)` if that is given, else in `folder`."""
        model = self.optimizer.model
        named = model.trainable().items() if model.has_adapters else model.network.named_parameters()
        weights = self._gathered(named, model.dtype)
        torch.cuda.empty_cache()  # The engine wakes on this GPU next.
        if not self._workers.is_main:
            return None
        if pack and not model.has_adapters:
            return pack(weights)
        write_update(model, weights, folder)
        return folder

    def save_model(self, folder: Path, start: str, tuning: Tuning) -> None:
        """Save the model, in the precision in which it computes. Shards are put together in a fresh copy of `start`."""
        model = self.optimizer.model
        weights, dtype = model.trainable(), model.dtype
        if any(hasattr(weight, "full_tensor") for weight in weights.values()):
            gathered = self._gathered(weights.items(), torch.float32)
            if self._workers.is_main:
                model = LanguageModel.load(start, "cpu")
                model.tune(tuning)
                model.network.load_state_dict(gathered, strict=False)
        self._workers.from_main(lambda: model.save(folder, dtype))

    def _load_saved_best(self, best: Best, store: Checkpoints) -> Best | None:
        """Fill in the best weights, which may be of a step past the checkpoint. With none left, the choice restarts."""
        if (facts := store.latest()) is None:
            return None
        store.load(facts["step"], self._best_weights)
        self._best_is_saved = True
        return Best(facts["step"], facts["score"], best.stale if facts["step"] == best.step else 0)

    @torch.no_grad()
    def _gathered(self, named: Iterable[tuple[str, Tensor]], dtype: torch.dtype) -> dict[str, Tensor]:
        """Gather the weights on the CPU of rank 0, one at a time. Other ranks get none."""
        weights = ((name, whole(weight.detach())) for name, weight in named)
        return {name: weight.to("cpu", dtype) for name, weight in weights if self._workers.is_main}
