"""Training the runs of a comparison, in a folder of their own."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from apex.cluster.placement import Cluster
from apex.cluster.resource_request import ResourceRequest
from apex.config.compose import Values
from apex.config.schema import RuntimeConfig
from apex.core import InputError
from apex.core.errors import require
from apex.core.hashing import digest
from apex.runs.folder import RunFolder, result_settings
from apex.runs.pipeline import open_training
from apex.runs.record import command
from apex.runs.resuming import continued
from apex.runs.sweeps.comparison import ComparisonFolder, Request
from apex.runs.sweeps.grid import Cell
from apex.runs.sweeps.jobs import reason_file, train_all

log = logging.getLogger(__name__)


class Sweep:
    """The runs of a grid, checked, with those that are still to train and those that have failed."""

    def __init__(self, cells: Sequence[Cell], out: Path) -> None:
        """Check every run, and write nothing. A run that is refused has failed; if all are, the error is raised."""
        self._out = out
        self.cells = [_placed(cell, out / cell.name) for cell in cells]
        self.failures: dict[str, str] = {}
        self._unfinished: list[Cell] = []
        self._on_cluster: list[tuple[RuntimeConfig, ResourceRequest]] = []
        self._mended: list[Path] = []
        """The folders of runs that failed, and cannot go on under the settings or the code that they have now."""
        asked: dict[str, Cell] = {}
        for given, placed in zip(cells, self.cells, strict=True):
            try:
                asked.setdefault(self._check_or_restart(given, placed), placed)
            except InputError as error:
                self.failures[placed.name] = str(error)
        if not asked:
            raise InputError(self.failures[cells[0].name])
        require(
            len(asked) == 1,
            f"{' and '.join(cell.name for cell in list(asked.values())[:2])} would be evaluated on different "
            "questions, so they cannot be paired; give every arm and seed the same eval data",
        )

    def _check_or_restart(self, given: Cell, placed: Cell) -> str:
        """Check a run as `_check` does. One that failed, and that its folder now refuses, is checked as a new one."""
        folder = RunFolder(self._out / placed.name)
        try:
            return self._check(placed, placed.values)
        except InputError:
            if not (reason_file(folder.path).exists() and folder.exists) or folder.results.exists():
                raise
        anew = replace(given, values=given.values | {"out": str(folder.path)})
        with TemporaryDirectory() as empty:
            asked = self._check(anew, anew.values | {"out": empty})
        self._mended.append(folder.path)
        return asked

    def _check(self, cell: Cell, values: Values) -> str:
        """Open a run under these values, note what it still needs, and return a hash of its eval questions."""
        with open_training(values) as run:
            if run.pending:
                self._unfinished.append(cell)
                wanted = (run.config.runtime, run.resources.workers.cluster.request)
                if run.config.runtime.address and wanted not in self._on_cluster:
                    self._on_cluster.append(wanted)
            evals = run.data.evals.items()
            return digest({name: sorted((e.id, e.question, e.answers) for e in examples) for name, examples in evals})

    def at_once(self, asked: int | None) -> int:
        """Return how many runs go on at once: as asked, or else one or as many as a cluster has room for."""
        rooms = []
        for runtime, request in self._on_cluster:
            with ExitStack() as closing:
                cluster = Cluster(runtime, request, closing)
                cluster.check(min(asked or 1, len(self._unfinished)))
                rooms.append(max(1, cluster.available() // request.most))
        return asked or min(rooms, default=1)

    def finishing(self, at_once: int, shared: Path) -> Iterator[str]:
        """Train what is unfinished, and yield the name of each finished run. The others are in `failures`."""
        for name, reason in self.failures.items():
            log.warning("%s failed: %s", name, reason)
        for folder in self._mended:
            log.info("%s starts again, and its failed try is now in %s", folder.name, _set_aside(folder))
        runs = {cell.name: cell.values for cell in self._unfinished}
        log.info("%d runs, %d of them to do, %d at once, in %s", len(self.cells), len(runs), at_once, self._out)
        yield from [cell.name for cell in self.cells if cell.name not in runs and cell.name not in self.failures]
        commands = {cell.name: command("train", cell.overrides, cell.config_dir) for cell in self._unfinished}
        for ended, (name, failure) in enumerate(train_all(runs, commands, shared, at_once), 1):
            if failure:
                self.failures[name] = failure
                log.warning("%s failed: %s", name, failure)
            log.info("%d of %d runs have ended; the last was %s", ended, len(runs), name)
            if not failure:
                yield name


def _set_aside(folder: Path) -> Path:
    """Move a failed run into `failed/`, with its reason, and return its new place."""
    places = (folder.parent / "failed" / f"{folder.name}_try-{number}" for number in count(1))
    place = next(place for place in places if not place.exists())
    place.parent.mkdir(exist_ok=True)
    with RunFolder(folder).locked():
        folder.rename(place)
    reason_file(folder).rename(reason_file(place))
    return place


def _placed(cell: Cell, folder: Path) -> Cell:
    values = cell.values | {"out": str(folder)}
    with suppress(InputError):  # A damaged run fails by itself, when it is opened.
        values = continued(RunFolder(folder), values, cell.overrides, cell.config_dir)
    return replace(cell, values=values)


def compare_grid(
    cells: Sequence[Cell], out: Path | None, request: Request, jobs: int | None = None, shared: Path | None = None
) -> ComparisonFolder:
    """Train or resume the runs of a grid, and compare those that finish."""
    rows = [row for cell in cells for row, method in cell.values["evaluation"]["rows"].items() if method]
    request = request.among([cell.arm for cell in cells], rows)
    folder = ComparisonFolder(out or _default_folder(cells))
    sweep = Sweep(cells, folder.path)
    at_once = sweep.at_once(jobs)
    with folder.locked():
        folder.require_only(lambda path: path.parent == folder.path.resolve())
        folder.begin()
        finished = set(sweep.finishing(at_once, (shared or folder.path / "shared").expanduser().absolute()))
        members: dict[str, list[Path]] = {}
        for cell in cells:
            if cell.name in finished:
                members.setdefault(cell.arm, []).append(folder.path / cell.name)
        folder.write(folder.render_files(members, request, sweep.failures))
    return folder


def _default_folder(cells: Sequence[Cell]) -> Path:
    """Return a folder named by a hash of every run's settings."""
    return Path(f"runs/compare-{digest([result_settings(cell.values) for cell in cells], 8)}")
