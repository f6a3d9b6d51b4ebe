"""A stage's checkpoints: a folder each, whole or absent. Tensors are in torch's distributed format, so every member of
a team writes its own shard, and a team of any size can read them."""

import json
import logging
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.distributed.checkpoint.api import CheckpointException
from torch.distributed.checkpoint.state_dict_loader import load
from torch.distributed.checkpoint.state_dict_saver import save

from apex.core.errors import InputError, require
from apex.core.storage import remove
from apex.training.team import Team

FORMAT = 1
_STATE = "state.json"
log = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, folder: Path, every: int, keep: int = 2, team: Team | None = None) -> None:
        self._folder, self.every, self._keep, self._team = folder, every, keep, team or Team()

    def steps(self) -> list[int]:
        return sorted(int(path.name.removeprefix("step-")) for path in self._folder.glob("step-[0-9]*[0-9]"))

    def save(self, step: int, tensors: Mapping[str, Tensor], facts: Callable[[], Mapping[str, Any]]) -> None:
        """Only the leader is asked for `facts`, which are JSON data."""
        partial = self._folder / ".partial"
        self._team.ask_leader(lambda: remove(partial))
        try:
            self._run(save, tensors, partial)
        except CheckpointException as error:
            if self._team.leads:
                remove(partial)
            cause = next(iter(error.failures.values()))[0]
            raise InputError(
                f"{self._path(step)}: cannot be written ({str(cause.__context__ or cause)[:120]}); free some disk "
                "space, and the same command resumes"
            ) from cause
        self._team.ask_leader(lambda: self._commit(partial, step, facts()))

    def latest(self) -> dict[str, Any] | None:
        """The facts and the `step` of the newest checkpoint that is whole."""
        return self._team.ask_leader(lambda: next(filter(None, map(self._facts, reversed(self.steps()))), None))

    def load(self, step: int, tensors: Mapping[str, Tensor]) -> None:
        """Fill the tensors."""
        try:
            self._run(load, tensors, self._path(step))
        except CheckpointException as error:
            raise InputError(f"{self._path(step)}: is damaged; delete it to go back to the one before") from error

    def _run(self, operation: Callable[..., Any], tensors: Mapping[str, Tensor], path: Path) -> None:
        group = self._team.group
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # It warns of running alone.
                operation(dict(tensors), checkpoint_id=path, process_group=group, no_dist=group is None)
        except CheckpointException as error:  # It wraps Ctrl-C too.
            if any(_is_interrupt(cause) for cause, _ in error.failures.values()):
                raise KeyboardInterrupt from error
            raise

    def _commit(self, partial: Path, step: int, facts: Mapping[str, Any]) -> None:
        sizes = {path.name: path.stat().st_size for path in partial.iterdir()}
        with (partial / _STATE).open("w", encoding="utf-8") as file:
            file.write(json.dumps({"format": FORMAT, "step": step, "sizes": sizes, **facts}))
            file.flush()
            os.fsync(file.fileno())
        remove(self._path(step))
        partial.rename(self._path(step))
        for old in [saved for saved in self.steps() if saved <= step][: -self._keep]:
            remove(self._path(old))
        for left in self._folder.glob(".step-*.old"):  # By a kill in the middle of a removal.
            remove(left)

    def _facts(self, step: int) -> dict[str, Any] | None:
        path = self._path(step)
        try:
            facts: dict[str, Any] = json.loads((path / _STATE).read_bytes())
            require(facts["format"] == FORMAT, f"{path}: has format {facts['format']}; upgrade apex-searcher")
            if all((path / name).stat().st_size == size for name, size in facts["sizes"].items()):
                return facts
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError):
            pass
        log.warning("%s is damaged; going back to the checkpoint before it", path)
        return None

    def _path(self, step: int) -> Path:
        return self._folder / f"step-{step:06d}"


def _is_interrupt(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__context__))
