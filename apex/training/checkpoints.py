"""A stage's checkpoints: one file each, whole or absent."""

import logging
import os
import pickle
from pathlib import Path
from typing import Any

import torch

from apex.core.errors import require
from apex.core.storage import replacing

FORMAT = 1
log = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, folder: Path, every: int, keep: int = 2) -> None:
        self._folder, self.every, self._keep = folder, every, keep

    def steps(self) -> list[int]:
        return sorted(int(path.stem.removeprefix("step-")) for path in self._folder.glob("step-*.pt"))

    def save(self, step: int, state: dict[str, Any]) -> None:
        with replacing(self._path(step)) as temporary, temporary.open("wb") as file:
            torch.save({"format": FORMAT, **state}, file)
            file.flush()
            os.fsync(file.fileno())
        for old in [saved for saved in self.steps() if saved <= step][: -self._keep]:
            self._path(old).unlink()

    def latest(self) -> dict[str, Any] | None:
        """The newest checkpoint that can be read."""
        for path in map(self._path, reversed(self.steps())):
            try:
                state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
            except (OSError, EOFError, RuntimeError, pickle.UnpicklingError):
                log.warning("%s is damaged; going back to the checkpoint before it", path)
                continue
            require(state["format"] == FORMAT, f"{path}: has format {state['format']}; upgrade apex-searcher")
            return state
        return None

    def _path(self, step: int) -> Path:
        return self._folder / f"step-{step:06d}.pt"
