"""A recipe is a list of stages. Each is keyed by its config and inputs, and runs unless that key is already done."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from apex import __version__
from apex.core import InputError, Source, Splits
from apex.core.errors import require
from apex.core.hashing import digest, file_sha256
from apex.core.storage import explaining_a_full_disk, model_folder, remove, write_json
from apex.models.adapters import find_adapter
from apex.models.loading import free_memory
from apex.runs import data
from apex.runs.compose import Values, flatten
from apex.runs.folder import FORMAT, RunFolder, default_folder, precision
from apex.runs.idle import in_place_of_rl
from apex.runs.parts import Parts, starting_model
from apex.runs.recovery import surviving
from apex.runs.schema import Config, validate
from apex.runs.sharing import SharedStages
from apex.runs.targets import factory, plugin_hashes
from apex.runs.upgrades import as_first_released

log = logging.getLogger(__name__)
_STARTING_MODELS = {role: role for role in ("planner", "executor", "decider", "prm")}
_STARTING_MODELS |= {"ranking.teacher": "rank_teacher", "ranking.student": "ranker"}
"""The role of each config section's `model`."""
_WEIGHTED = {*_STARTING_MODELS, "reward"}


@dataclass(frozen=True)
class Run:
    """What a stage works with. `values`, `data`, `folder.path` and `folder.model(role)` are its public part."""

    config: Config
    values: Values
    """The config as plain data."""
    folder: RunFolder
    data: Splits
    parts: Parts
    trained_on: frozenset[str] = frozenset()
    """Hashes of the questions and steps that its models are trained on, here or in an earlier run."""
    keys: dict[str, str] = field(default_factory=dict)
    """Of every stage: a hash of all that its result depends on."""
    code: dict[str, dict[str, str]] = field(default_factory=dict)
    """Of every stage: the hashes of the user's own files behind it."""

    @property
    def is_finished(self) -> bool:
        return all(map(self.has_done, self.keys))

    def has_done(self, stage: str) -> bool:
        entry = self.entry(stage)
        return bool(entry.get("key") == self.keys[stage] and entry["done"])

    def entry(self, stage: str) -> dict[str, Any]:
        """The stage's part of the manifest."""
        return dict(self.folder.manifest()["stages"].get(stage, {})) if self.folder.exists else {}

    def summary(self, stage: str) -> dict[str, Any]:
        return dict(self.entry(stage).get("summary", {}))


class Stage(Protocol):
    """One that also has `outputs(run)`, the paths that it writes, is computed once for the runs of a comparison.
    One that has `applies(run)` is left out where that is false."""

    name: str
    reads: tuple[str, ...]
    """The config sections (or `section.key`) and earlier stages that its result depends on, besides the data."""

    def check(self, run: Run) -> None:
        """Refuse bad input. All stages are checked before any model loads or anything is written."""

    def run(self, run: Run) -> Mapping[str, Any]:
        """Do the work, going on from where an earlier try stopped. Returns a summary for the manifest."""


def train(values: Values, shared: SharedStages | None = None) -> RunFolder:
    with open_training(values) as run:
        run_stages(run, shared)
    return run.folder


def open_training(values: Values) -> AbstractContextManager[Run]:
    config = validate(values)
    folder = RunFolder(Path(config.out)) if config.out else default_folder(values)
    splits: Splits = factory("data", config.data)().load()
    require(splits.train, "data.train is not set; add data.train=FILE or data.train=[A,B]")
    splits = replace(splits, sources=(*splits.sources, *_weights(values)))
    return open_run(values, folder, splits, folder, _seen_before(values))


def _seen_before(values: Values) -> frozenset[str]:
    """What the earlier runs that the models start from were trained on."""
    named = (Path(own["model"]) for section in _STARTING_MODELS if (own := _section(values, section)) and own["model"])
    runs = [RunFolder(path.parents[1] if path.parent.name == "models" else path) for path in named]
    return frozenset[str]().union(*(run.trained_keys() for run in runs if run.trained_on.is_file()))


def _weights(values: Values) -> Iterator[Source]:
    """The files of the models that a run starts from, and of those behind its reward."""
    folders = [
        (section, Path(starting_model(own["model"], role)))
        for section, role in _STARTING_MODELS.items()
        if (own := _section(values, section)) and own["model"]
    ]
    named = (name for key, name in flatten(values["reward"]) if key.endswith(".model") and isinstance(name, str))
    folders += [("reward", model_folder(name, "prm")) for name in dict.fromkeys(named)]
    adapters = [(section, find_adapter(str(folder))) for section, folder in folders if folder.is_dir()]
    for section, folder in folders + [(section, Path(adapter.base)) for section, adapter in adapters if adapter]:
        yield from (Source(str(path), section, file_sha256(path), 0) for path in sorted(folder.glob("*.safetensors")))


@contextmanager
def open_run(
    values: Values, folder: RunFolder, splits: Splits, models: RunFolder, seen: frozenset[str] = frozenset()
) -> Iterator[Run]:
    """`seen` has the hashes of what the models were trained on before this run."""
    config = validate(values)
    require(splits.evals, "data.eval is not set; add data.eval=FILE")
    usable = config.logging.wandb is None or find_spec("wandb")
    require(usable, "logging.wandb is set, and wandb is not installed; run pip install wandb, or set it to null")
    began_without_val = folder.exists and not folder.split_sizes()["val"]  # Its stages have trained on all of train.
    val_size = 0 if began_without_val else config.val.max_questions
    with ExitStack() as closing:
        parts = Parts(config, models, folder, closing)
        splits = data.prepare(splits, config.val.share, val_size, config.seed, parts.own_passages)
        trained_on = seen | data.training_keys(splits)
        splits = replace(splits, warnings=(*splits.warnings, *data.overlap_warnings(splits, trained_on)))
        yield Run(config, values | {"out": str(folder.path)}, folder, splits, parts, trained_on)


def _config_key(config: Config, position: int) -> str:
    """The key that an error in a stage names: the one that users set, where the stage has one."""
    named = {"warm_start_stage": config.warm_start_stage, "planner_stage": config.planner_stage}
    return next((name for name, node in named.items() if node == config.stages[position]), f"stages.{position}")


def checked_stages(run: Run) -> list[Stage]:
    """Give each stage its key, and refuse bad input. Nothing is written."""
    # A recipe's own planner_stage replaces the class of algorithm=more_sft, and leaves its key behind.
    require(
        not (in_place_of_rl(run.config) and "epochs" in run.config.planner_stage),
        "algorithm=more_sft and planner_stage.epochs stand in for RL, and this recipe has none; drop them",
    )
    stages, values = list[Stage](), as_first_released(run.values)
    for i, spec in enumerate(run.config.stages):
        if hasattr(stage := factory(_config_key(run.config, i), spec)(), "applies") and not stage.applies(run):
            continue
        stages.append(stage)
        # What is null or does not apply is left out, so that a stage may come to read more and keep its key.
        sections = {name: found for name in stage.reads if (found := _section(values, name)) is not None}
        nodes, earlier = [spec, values["data"], sections], {n: run.keys[n] for n in stage.reads if n in run.keys}
        # A starting model counts only for the stages that read its section.
        files = [s.sha256 for s in run.data.sources if s.role in stage.reads or s.role not in _WEIGHTED]
        run.keys[stage.name] = digest([stage.name, nodes, files, earlier])
        inherited = {path: sha for name in stage.reads for path, sha in run.code.get(name, {}).items()}
        run.code[stage.name] = inherited | plugin_hashes(nodes)
    run.folder.check_resume(run.values, run.data.sources)
    for stage in stages:
        if (edited := _edited(run, stage)) and run.has_done(stage.name):
            raise InputError(
                f"{edited}: has changed since the {stage.name} stage in {run.folder.path} ran with it; restore it, or "
                "give another out"
            )
        stage.check(run)
    return stages


def run_stages(run: Run, shared: SharedStages | None = None) -> None:
    stages = checked_stages(run)
    if not run.is_finished and (run.parts.cluster.demand.trainers or run.parts.cluster.demand.engines):
        run.parts.cluster.check()
    with explaining_a_full_disk(run.folder.path), run.folder.locked(), ExitStack() as closing:
        remove(run.folder.scratch)
        closing.callback(remove, run.folder.scratch)
        run.folder.check_resume(run.values, run.data.sources)  # Another process may have got here first.
        if not run.is_finished:  # A finished run keeps the record of how it was made.
            run.folder.begin(run.values, run.data.sources, data.counts(run.data))
            write_json(run.folder.trained_on, {"format": FORMAT, "keys": sorted(run.trained_on)})
        log.info("run folder: %s", run.folder.path)
        for warning in run.data.warnings:
            log.warning(warning)
        for stage in stages:
            if run.has_done(stage.name):
                log.info("%s: already done", stage.name)
            elif shared and hasattr(stage, "outputs"):
                key = digest([run.keys[stage.name], run.code[stage.name], precision(run.values), __version__])
                shared.take_or_make(run.folder, stage.name, key, stage.outputs(run), partial(_run_stage, run, stage))
            else:
                _run_stage(run, stage)
            free_memory()


def _section(values: Values, name: str) -> Any:
    section, dot, key = name.partition(".")
    return (values.get(section) or {}).get(key) if dot else values.get(section)


def _edited(run: Run, stage: Stage) -> str | None:
    """One of the user's files that is not as it was when the stage last ran."""
    before = run.entry(stage.name).get("code", {})
    return next((path for path, sha in run.code[stage.name].items() if before.get(path, sha) != sha), None)


def _run_stage(run: Run, stage: Stage) -> None:
    before, started = run.entry(stage.name), time.perf_counter()
    log.info("%s: %s", stage.name, "resuming" if before else "starting")
    if edited := _edited(run, stage):
        log.warning("%s has changed; %s goes on from its last checkpoint with the new code", edited, stage.name)
    entry = {"key": run.keys[stage.name], "code": run.code[stage.name], "seconds": before.get("seconds", 0.0)}
    # Begun under other settings or code, it is not what its key describes, and no other run may take it.
    entry |= {
        "done": False,
        "spliced": bool(before and (before.get("spliced") or edited or before["key"] != entry["key"])),
    }
    run.folder.record_stage(stage.name, entry)
    try:
        summary = surviving(run.parts, run.config.runtime.restarts, stage.name, partial(stage.run, run))
        entry |= {"summary": dict(summary), "done": True}
    finally:
        entry["seconds"] = round(entry["seconds"] + time.perf_counter() - started, 1)
        run.folder.record_stage(stage.name, entry)
    chosen = entry["summary"].get("chosen_step")
    kept = "" if chosen is None else f"; kept the weights of step {chosen} of {entry['summary']['steps']}"
    log.info("%s: done in %.0f s%s", stage.name, entry["seconds"], kept)
