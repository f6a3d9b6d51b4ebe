"""The driver's handle on the engines that sample for RL."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from torch import Tensor

from apex.io.storage import remove
from apex.training.learner import Learner


@dataclass(frozen=True)
class Engines:
    """How the engines make room for an update, and get its result. By default they use the learner's own weights."""

    sleep: Callable[[], None] = lambda: None
    """It frees the GPUs that the learner shares with engines. Each wakes at its next call."""
    copy: Any = None
    """The `UpdatableEngine` that has a copy of the model, if there is one."""
    folder: Path = Path()
    """A scratch folder, which the learner and that engine both see."""
    pack: Callable[[Mapping[str, Tensor]], Any] | None = None
    """If the engine has `load_weights`, this turns tensors into what that takes. Otherwise they go as files."""

    def sync_weights(self, learner: Learner) -> None:
        """Give the engine, which must be idle, the learner's present weights."""
        if self.copy is None:
            return
        remove(self.folder)
        if hasattr(self.copy, "release_weights"):
            self.copy.release_weights()
        weights = learner.export_weights(self.folder / uuid4().hex, self.pack)
        if isinstance(weights, Path):
            self.copy.update(weights)
        else:
            self.copy.load_weights(weights)
