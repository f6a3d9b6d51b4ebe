"""Training the runs of a comparison, in a folder of their own."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from apex.core import InputError
from apex.core.errors import require
from apex.core.hashing import digest
from apex.runs.grid import Cell
from apex.runs.jobs import train_all
from apex.runs.pipeline import checked_stages, is_done, open_training

log = logging.getLogger(__name__)


class Sweep:
    def __init__(self, cells: Sequence[Cell], out: Path) -> None:
        """Checks every run, and writes nothing. A run that is refused has failed; if all are, so is the whole."""
        self._out = out
        self.cells = [replace(cell, values=cell.values | {"out": str(out / cell.name)}) for cell in cells]
        self.failures: dict[str, str] = {}
        self._unfinished: list[Cell] = []
        asked: dict[str, Cell] = {}
        for cell in self.cells:
            try:
                with open_training(cell.values) as run:
                    if not all(is_done(run, stage) for stage in checked_stages(run)):
                        self._unfinished.append(cell)
                    sets = {
                        name: sorted((e.id, e.question, e.answers) for e in s) for name, s in run.data.evals.items()
                    }
                    asked.setdefault(digest(sets), cell)
            except InputError as error:
                self.failures[cell.name] = str(error)
        if not asked:
            raise InputError(self.failures[cells[0].name])
        require(
            len(asked) == 1,
            f"{' and '.join(cell.name for cell in list(asked.values())[:2])} would be evaluated on different "
            "questions, so they cannot be paired; give every arm and seed the same eval data",
        )

    def train(self, at_once: int, shared: Path) -> None:
        for name, reason in self.failures.items():
            log.warning("%s failed: %s", name, reason)
        runs = {cell.name: cell.values for cell in self._unfinished}
        log.info("%d runs, %d of them to do, in %s", len(self.cells), len(runs), self._out)
        for count, (name, failure) in enumerate(train_all(runs, shared, at_once), 1):
            if failure:
                self.failures[name] = failure
                log.warning("%s failed: %s", name, failure)
            log.info("%d of %d runs have ended; the last was %s", count, len(runs), name)
