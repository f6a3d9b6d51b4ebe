"""Saves and loads a stage's checkpoints. Each is a folder, which is either complete or absent.

Tensors are in torch's distributed format, so every worker writes its own shard, and any number of workers can read
them. `state.json` has a checksum of each file, and one of itself.
"""

import json
import logging
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from torch import Tensor
from torch.distributed.checkpoint.api import CheckpointException
from torch.distributed.checkpoint.state_dict_loader import load
from torch.distributed.checkpoint.state_dict_saver import save

from apex.core.errors import InputError, require
from apex.core.hashing import digest
from apex.io.storage import file_sha256, remove, replacing
from apex.training.distributed_context import DistributedContext
from apex.training.integrity import TensorReader, is_intact

T = TypeVar("T")
FORMAT = 1
_STATE = "state.json"
log = logging.getLogger(__name__)


class Checkpoints:
    """The checkpoints in one folder. One is due each `every` steps, and the newest `keep` are kept."""

    def __init__(
        self,
        folder: Path,
        every: int,
        keep: int = 2,
        workers: DistributedContext | None = None,
        at_the_end: bool = True,
    ) -> None:
        """`at_the_end` says whether the last step gets one, from which training can be extended."""
        self._folder, self.every, self._keep, self._workers = folder, every, keep, workers or DistributedContext()
        self._at_the_end = at_the_end
        self._just_checked: int | None = None

    def is_due(self, step: int, last: int) -> bool:
        """Whether this step gets a checkpoint, in training that ends with the step `last`."""
        return self._at_the_end if step == last else step % self.every == 0

    def of_best(self) -> "Checkpoints":
        """Return the store of the weights that did best on `val`, which all these checkpoints share."""
        return Checkpoints(self._folder / "best", 1, 1, self._workers)

    def steps(self) -> list[int]:
        """Return the steps that have a checkpoint, oldest first."""
        return sorted(int(path.name.removeprefix("step-")) for path in self._folder.glob("step-[0-9]*[0-9]"))

    def save(self, step: int, tensors: Mapping[str, Tensor], facts: Callable[[], Mapping[str, Any]]) -> None:
        """Write the checkpoint of a step. Only rank 0 calls `facts`, which returns JSON data."""
        draft = self._folder / ".partial"
        self._workers.from_main(lambda: remove(draft))
        try:
            self._run(save, tensors, draft)
        except CheckpointException as error:
            if self._workers.is_main:
                remove(draft)
            cause = next(iter(error.failures.values()))[0]
            raise InputError(
                f"{self._path(step)}: cannot be written ({str(cause.__context__ or cause)[:120]}); free some disk "
                "space, and the same command resumes"
            ) from cause
        names = self._workers.from_main(lambda: os.listdir(draft))
        checksums = self._for_each_file(names, lambda name: file_sha256(draft / name))
        self._workers.from_main(lambda: self._commit(draft, step, {"sha256": checksums, **facts()}))

    def trim(self) -> None:
        """Keep only the facts of the last checkpoint, and no tensor. Its weights must have been saved as a model."""
        *earlier, last = map(self._path, self.steps())
        if state := _read_state(last):
            _write_state(last, state | {"sizes": {}, "sha256": {}, "trimmed": True})
            for path in (*earlier, self._folder / "best", *(path for path in last.iterdir() if path.name != _STATE)):
                remove(path)

    def is_trimmed(self, step: int) -> bool:
        """Whether this step has a checkpoint whose weights are in the stage's model alone."""
        return bool((_read_state(self._path(step)) or {}).get("trimmed"))

    def latest(self) -> dict[str, Any] | None:
        """Return the facts and the `step` of the newest checkpoint that is intact. Every worker gets the same."""
        steps = self._workers.from_main(self.steps)
        while steps:
            state, damaged = self._check(step := steps.pop())
            if not damaged:
                self._just_checked = step
                return state
            if self._workers.is_main:
                instead = f"going back to step {steps[-1]}" if steps else "none is left, so the stage starts again"
                log.warning("%s is damaged; %s", self._path(step) / damaged, instead)
        return None

    def load(self, step: int, tensors: Mapping[str, Tensor]) -> None:
        """Fill the tensors from the checkpoint of a step. A damaged checkpoint is refused."""
        path, checked, self._just_checked = self._path(step), self._just_checked, None
        if step != checked and (damaged := self._check(step)[1]):
            raise InputError(f"{path / damaged}: is damaged; take another step, or restore it from a copy")
        try:
            self._run(partial(load, storage_reader=TensorReader(path)), tensors, path)
        except CheckpointException as error:
            raise InputError(f"{path}: is damaged; delete it to go back to the one before") from error

    def _run(self, operation: Callable[..., Any], tensors: Mapping[str, Tensor], path: Path) -> None:
        group = self._workers.group
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # It warns of running alone.
                operation(dict(tensors), checkpoint_id=path, process_group=group, no_dist=group is None)
        except CheckpointException as error:  # It wraps Ctrl-C too.
            if any(_is_interrupt(cause) for cause, _ in error.failures.values()):
                raise KeyboardInterrupt from error
            raise

    def _commit(self, draft: Path, step: int, facts: Mapping[str, Any]) -> None:
        sizes = {path.name: path.stat().st_size for path in draft.iterdir()}
        _write_state(draft, {"format": FORMAT, "step": step, "sizes": sizes, **facts})
        remove(self._path(step))
        draft.rename(self._path(step))
        for old in [saved for saved in self.steps() if saved <= step][: -self._keep]:
            remove(self._path(old))
        for old in filter(self.is_trimmed, self.steps()):  # The model that held its weights is about to be replaced.
            remove(self._path(old))
        for left in self._folder.glob(".step-*old"):  # By a kill in the middle of a removal.
            remove(left)

    def _check(self, step: int) -> tuple[dict[str, Any] | None, str]:
        """Return a checkpoint's state, and the name of a damaged file if it has one."""
        path = self._path(step)
        state = self._workers.from_main(lambda: _read_state(path))
        if state is None:
            return None, _STATE
        sizes, checksums = state["sizes"], state.get("sha256", {})
        intact = self._for_each_file(sizes, lambda name: is_intact(path / name, sizes[name], checksums.get(name)))
        return state, min((name for name in intact if not intact[name]), default="")

    def _for_each_file(self, names: Iterable[str], read: Callable[[str], T]) -> dict[str, T]:
        """Split the files among the workers, and give all every result. Each worker reads the shard that it wrote."""
        ordered = sorted(names, key=lambda name: (name.startswith("."), len(name), name))
        own = ordered[self._workers.rank :: self._workers.size]
        shares = self._workers.all_gather({name: read(name) for name in own})
        return {name: result for share in shares for name, result in share.items()}

    def _path(self, step: int) -> Path:
        return self._folder / f"step-{step:06d}"


def _write_state(folder: Path, state: Mapping[str, Any]) -> None:
    with replacing(folder / _STATE) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(json.dumps({**state, "state_sha256": _checksum(state)}))
        file.flush()
        os.fsync(file.fileno())


def _read_state(folder: Path) -> dict[str, Any] | None:
    """Return a checkpoint's state, or None if it is damaged. One with no checksums at all is from release 0.1.0."""
    try:
        state: dict[str, Any] = json.loads((folder / _STATE).read_bytes())
        require(state["format"] == FORMAT, f"{folder}: has format {state['format']}; upgrade apex-searcher")
        if state.keys() & {"sha256", "state_sha256"} and state.pop("state_sha256") != _checksum(state):
            return None
        return state if state["sizes"] or state.get("trimmed") else None
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _checksum(state: Mapping[str, Any]) -> str:
    return digest(json.dumps(state), 64)  # As text, since `digest` would sort keys that JSON then turns into strings.


def _is_interrupt(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__context__))
