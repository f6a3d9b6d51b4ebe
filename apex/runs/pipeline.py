"""A recipe is a list of stages. Each is keyed by its config and inputs, and runs unless that key is already done."""

import gc
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from apex.core import Source, Splits
from apex.core.errors import require
from apex.core.hashing import digest, file_sha256
from apex.core.storage import write_json
from apex.runs import data
from apex.runs.compose import Values
from apex.runs.folder import FORMAT, RunFolder, fixed_settings
from apex.runs.parts import Parts, starting_model
from apex.runs.schema import Config, validate
from apex.runs.targets import factory

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """What a stage works with."""

    config: Config
    values: Values
    """The config as plain data."""
    folder: RunFolder
    data: Splits
    parts: Parts
    keys: dict[str, str] = field(default_factory=dict)
    """Of every stage. Empty until its turn comes."""

    def summary(self, stage: str) -> dict[str, Any]:
        return dict(self.folder.manifest()["stages"].get(stage, {}).get("summary", {}))


class Stage(Protocol):
    name: str
    reads: tuple[str, ...]
    """The config sections and earlier stages that its result depends on, besides the data."""

    def check(self, run: Run) -> None:
        """Refuse bad input. All stages are checked before any model loads or anything is written."""

    def run(self, run: Run) -> Mapping[str, Any]:
        """Do the work, going on from where an earlier try stopped. Returns a summary for the manifest."""


def train(values: Values) -> RunFolder:
    config = validate(values)
    folder = RunFolder(Path(config.out or f"runs/{config.name}-{digest(fixed_settings(values), 8)}"))
    splits: Splits = factory("data", config.data)().load()
    require(splits.train, "data.train is not set; add data.train=FILE or data.train=[A,B]")
    starts = [starting_model(config.planner.model, "planner"), starting_model(config.executor.model, "executor")]
    weights = [path for name in dict.fromkeys(starts) for path in sorted(Path(name).glob("*.safetensors"))]
    splits = replace(splits, sources=(*splits.sources, *(Source(str(p), "model", file_sha256(p), 0) for p in weights)))
    with open_run(values, folder, splits, folder) as run:
        run_stages(run)
    return folder


@contextmanager
def open_run(values: Values, folder: RunFolder, splits: Splits, models: RunFolder) -> Iterator[Run]:
    config = validate(values)
    require(splits.evals, "data.eval is not set; add data.eval=FILE")
    splits = data.prepare(splits, config.val.share, config.val.max_questions, config.seed)
    with ExitStack() as closing:
        yield Run(config, values | {"out": str(folder.path)}, folder, splits, Parts(config, models, folder, closing))


def run_stages(run: Run) -> None:
    stages: Sequence[Stage] = [factory(f"stages.{i}", spec)() for i, spec in enumerate(run.config.stages)]
    run.keys.update((stage.name, "") for stage in stages)
    run.folder.check_resume(run.values, run.data.sources)
    for stage in stages:
        stage.check(run)
    with run.folder.locked():
        run.folder.check_resume(run.values, run.data.sources)  # Another process may have got here first.
        run.folder.begin(run.values, run.data.sources, data.counts(run.data))
        write_json(run.folder.trained_on, {"format": FORMAT, "keys": sorted(data.training_keys(run.data))})
        log.info("run folder: %s", run.folder.path)
        for warning in run.data.warnings:
            log.warning(warning)
        for stage in stages:
            inputs = [[run.values.get(name), run.keys.get(name)] for name in stage.reads]
            run.keys[stage.name] = digest([stage.name, inputs, [source.sha256 for source in run.data.sources]])
            _run_stage(run, stage)
            gc.collect()


def _run_stage(run: Run, stage: Stage) -> None:
    key, before = run.keys[stage.name], run.folder.manifest()["stages"].get(stage.name, {})
    if before.get("key") == key and before["done"]:
        log.info("%s: already done", stage.name)
        return
    log.info("%s: %s", stage.name, "resuming" if before else "starting")
    entry, started = {"key": key, "done": False, "seconds": before.get("seconds", 0.0)}, time.perf_counter()
    run.folder.record_stage(stage.name, entry)
    try:
        entry |= {"summary": dict(stage.run(run)), "done": True}
    finally:
        entry["seconds"] = round(entry["seconds"] + time.perf_counter() - started, 1)
        run.folder.record_stage(stage.name, entry)
    chosen = entry["summary"].get("chosen_step")
    kept = "" if chosen is None else f"; kept the weights of step {chosen} of {entry['summary']['steps']}"
    log.info("%s: done in %.0f s%s", stage.name, entry["seconds"], kept)
