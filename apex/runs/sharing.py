"""Stages that several runs have in common. One run computes each, and the others link to its files."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from apex.io.storage import link, read_versioned, remove, replacing, write_json, write_jsonl
from apex.runs.folder import RunFolder

FORMAT = 1
log = logging.getLogger(__name__)


class SharedStages:
    """A folder of finished stages, by key. Each run's folder ends up whole, so this one may be deleted."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def take_or_make(
        self, run: RunFolder, stage: str, key: str, outputs: Sequence[Path], make: Callable[[], None]
    ) -> None:
        """Link a stage's outputs into the run, or else `make` and store them. Another run making them is awaited."""
        store = self.path / f"{stage}-{key}"
        names = [path.relative_to(run.path) for path in (*outputs, run.tensorboard(stage))]
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / f".{store.name}.lock"):
            if store.is_dir():
                _take(store, run, stage, names)
            else:
                make()
                if run.manifest()["stages"][stage]["spliced"]:
                    log.warning("%s: began under other settings or code, so it may differ from a straight run's", stage)
                else:
                    _give(store, run, stage, names)


def _give(store: Path, run: RunFolder, stage: str, names: Sequence[Path]) -> None:
    entry = run.manifest()["stages"][stage] | {"made_by": run.path.name}
    lines = [line for line in run.read_metrics() if line["stage"] in _logged_as(stage, entry)]
    with replacing(store) as temporary:
        _link_all(run.path, temporary, names)
        write_json(temporary / "stage.json", {"format": FORMAT, "entry": entry, "metrics": lines})


def _take(store: Path, run: RunFolder, stage: str, names: Sequence[Path]) -> None:
    stored = read_versioned(store / "stage.json", FORMAT)
    remove(run.checkpoints(stage))  # Of a try that another run has since finished.
    _link_all(store, run.path, names)
    others = [line for line in run.read_metrics() if line["stage"] not in _logged_as(stage, stored["entry"])]
    write_jsonl(run.metrics, others + stored["metrics"])
    run.record_stage(stage, stored["entry"])
    log.info("%s: taken from %s", stage, stored["entry"]["made_by"])


def _logged_as(stage: str, entry: dict[str, Any]) -> set[str]:
    """Return the names of a stage's metrics: its own, and that of each further training that its summary holds."""
    return {stage, *(name for name, own in entry["summary"].items() if isinstance(own, dict) and "chosen_step" in own)}


def _link_all(source: Path, target: Path, names: Sequence[Path]) -> None:
    for name in names:
        if (source / name).exists():
            link(source / name, target / name)
