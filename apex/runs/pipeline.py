"""Running a recipe: every stage is checked first, and then those that are not yet done run in order."""

import json
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any

from apex import __version__
from apex.cluster.recovery import with_restarts
from apex.config.compose import Values
from apex.config.plugins import plugin_hashes
from apex.config.schema import validate
from apex.config.targets import factory
from apex.core import Splits
from apex.core.errors import InputError, require
from apex.core.hashing import digest
from apex.io.storage import explaining_a_full_disk, remove, write_json
from apex.models.loading import free_memory
from apex.runs import data, inputs
from apex.runs.folder import FORMAT, RunFolder, default_folder
from apex.runs.model_card import write_cards
from apex.runs.recipe import StageEntry, list_stages, unused_settings
from apex.runs.record import keeping_warnings
from apex.runs.resources import RunResources
from apex.runs.sharing import SharedStages
from apex.runs.stage import EARLIER_STAGES, Run, Stage
from apex.runs.writable import WritingCheck

log = logging.getLogger(__name__)


def train(values: Values, shared: SharedStages | None = None, command: Sequence[str] = ()) -> RunFolder:
    """Run a config's stages, or resume them, and return the run's folder. `command` is recorded there."""
    with open_training(values) as run:
        run.command.extend(command)
        run_stages(run, shared)
    return run.folder


def open_training(values: Values) -> AbstractContextManager[Run]:
    """Load a config's data, and open the run that trains on it."""
    config = validate(values)
    stages, folder = list_stages(config), RunFolder(Path(config.out)) if config.out else default_folder(values)
    inputs.check_model_names(values, unused_settings(config))
    splits: Splits = factory("data", config.data)().load()
    require(splits.train, "data.train is not set; add data.train=FILE or data.train=[A,B]")
    models = inputs.starting_models(config, stages)
    weights = inputs.weight_files([*models, *inputs.reward_models(config)])
    splits = replace(splits, sources=(*splits.sources, *weights))
    return open_run(values, stages, folder, splits, folder, inputs.seen_before(models))


@contextmanager
def open_run(
    values: Values,
    stages: Sequence[StageEntry],
    folder: RunFolder,
    splits: Splits,
    models: RunFolder,
    seen: frozenset[str],
    named: Mapping[str, str] | None = None,
) -> Iterator[Run]:
    """Check a run, and refuse bad input. Nothing is written.

    `models` is the run that holds its models, but for the roles that are `named` another. `seen` has the hashes of
    what they were trained on before.
    """
    config = validate(values)
    require(splits.evals, "data.eval is not set; add data.eval=FILE")
    usable = config.logging.wandb is None or find_spec("wandb")
    require(usable, "logging.wandb is set, and wandb is not installed; run pip install wandb, or set it to null")
    began_without_val = folder.exists and not folder.split_sizes()["val"]  # Its stages have trained on all of train.
    val_size = 0 if began_without_val else config.val.max_questions
    with ExitStack() as closing:
        resources = RunResources(config, models, folder, closing, named)
        resources.models.trained_with |= {entry.stage.name for entry in stages}
        val = config.val
        splits = data.prepare(splits, val.share, val_size, config.seed, resources.retrieval.own_passages, val.per_file)
        trained_on = seen | data.training_keys(splits)
        splits = replace(splits, warnings=(*splits.warnings, *data.overlap_warnings(splits, trained_on)))
        run = Run(config, values | {"out": str(folder.path)}, folder, splits, resources, trained_on)
        for entry in stages:
            if not hasattr(entry.stage, "applies") or entry.stage.applies(run):
                _add(run, entry)
        _find_pending(run)
        if run.pending:
            WritingCheck(config, resources).data(splits)
        for stage in run.stages.values():
            require(
                stage.name in run.pending or not _edited(run, stage),
                f"{_edited(run, stage)}: has changed since the {stage.name} stage in {folder.path} ran with it; "
                "restore it, or give another out",
            )
            stage.check(run)
        yield run


def _add(run: Run, entry: StageEntry) -> None:
    """Append a stage, and give it its key."""
    stage = entry.stage
    reads = run.reads[stage.name] = stage.reads_in(run) if hasattr(stage, "reads_in") else stage.reads
    earlier = _earlier(run, stage)
    require(stage.name not in run.stages, f"two stages are named {stage.name}; rename one, or let it replace the other")
    nodes = [entry.node, run.values["data"], {name: _value(run.values, name) for name in reads}]
    roles = {entry.section, *reads}  # A starting model counts for the stages that read its section.
    model_roles = {"planner", "executor", "reward", *run.config.sections}
    files = [source.sha256 for source in run.data.sources if source.role in roles or source.role not in model_roles]
    run.keys[stage.name] = digest([stage.name, nodes, files, [run.keys[name] for name in earlier]])
    earlier_code = {path: sha for name in earlier for path, sha in run.code[name].items()}
    run.code[stage.name] = earlier_code | plugin_hashes(nodes)
    run.stages[stage.name] = stage


def _earlier(run: Run, stage: Stage) -> list[str]:
    """Return the stages before this one that it reads."""
    before = takewhile(lambda name: name != stage.name, run.stages)
    return [name for name in before if {name, EARLIER_STAGES} & {*run.reads[stage.name]}]


def _find_pending(run: Run) -> None:
    """Mark as pending each stage that is not done, reads a pending one, or ran under another `rl.steps`.

    No other setting can have changed, since a resume refuses that.
    """
    run.folder.check_resume(run.values, run.data.sources)
    run.pending.clear()
    for name, stage in run.stages.items():
        if not run.entry(name).get("done") or _is_outdated(run, stage) or run.pending & {*_earlier(run, stage)}:
            run.pending.add(name)


def _is_outdated(run: Run, stage: Stage) -> bool:
    reads_steps = run.entry(stage.name) and {"rl", "rl.steps"} & {*stage.reads}
    return bool(reads_steps) and run.folder.config()["rl"]["steps"] != run.config.rl.steps


def run_stages(run: Run, shared: SharedStages | None = None) -> None:
    """Run the pending stages. With `shared`, one that another run has computed is taken from there."""
    if run.pending and (
        run.resources.workers.cluster.request.trainers or run.resources.workers.cluster.request.engines
    ):
        run.resources.workers.cluster.check()
    with explaining_a_full_disk(run.folder.path), run.folder.locked(), ExitStack() as closing:
        remove(run.folder.scratch)
        closing.callback(remove, run.folder.scratch)
        _find_pending(run)  # Another process may have got here first.
        if run.pending:  # A finished run keeps the record of how it was made.
            run = _begin(run)
        log.info("run folder: %s", run.folder.path)
        for warning in run.data.warnings:
            log.warning(warning)
        if {"executor", "evaluate"} <= run.pending:
            run.resources.pool.start()
        for name, stage in run.stages.items():
            if name not in run.pending:
                log.info("%s: already done", name)
            elif shared and hasattr(stage, "outputs"):
                key = digest([run.keys[name], run.code[name], run.config.runtime.precision, __version__])
                shared.take_or_make(run.folder, name, key, stage.outputs(run), partial(_run_stage, run, stage))
            else:
                _run_stage(run, stage)
            if name in run.pending:
                write_cards(run.folder)
            free_memory()


def _begin(run: Run) -> Run:
    """Record the run's config and inputs, and mark as `spliced` the pending stages that began under other settings.

    No other run may take over a spliced stage, since its result may differ from what its key stands for.
    The run that is returned has the precision that `auto` stands for, so that no worker resolves it again.
    """
    run.folder.check_split(data.counts(run.data))
    choose = partial(run.resources.engines.choose_precision, run.folder.precision())
    precision = with_restarts(run.resources.workers, run.config.runtime.restarts, "device", choose)
    for name in run.pending:
        if (entry := run.entry(name)).get("done") or _is_outdated(run, run.stages[name]):
            run.folder.record_stage(name, entry | {"done": False, "spliced": True})
    run.folder.begin(run.values, run.data.sources, data.counts(run.data), run.command, run.data.warnings, precision)
    write_json(run.folder.trained_on, {"format": FORMAT, "keys": sorted(run.trained_on)})
    values = run.values | {"runtime": run.values["runtime"] | {"precision": precision}}
    return replace(run, config=validate(values), values=values)


def _value(node: Any, key: str) -> Any:
    for name in key.split("."):
        node = node.get(name) if isinstance(node, dict) else None
    return node


def _edited(run: Run, stage: Stage) -> str | None:
    """Return one of the user's files that is not as it was when the stage last ran. It may have been moved since."""
    before = {(Path(path).name, sha) for path, sha in run.entry(stage.name).get("code", {}).items()}
    known = {name for name, _ in before}
    files = ((path, Path(path).name, sha) for path, sha in run.code[stage.name].items())
    return next((path for path, name, sha in files if name in known and (name, sha) not in before), None)


def _run_stage(run: Run, stage: Stage) -> None:
    before, started = run.entry(stage.name), time.perf_counter()
    log.info("%s: %s", stage.name, "resuming" if before else "starting")
    if edited := _edited(run, stage):
        log.warning("%s has changed; %s goes on from its last checkpoint with the new code", edited, stage.name)
    entry = {"key": run.keys[stage.name], "code": run.code[stage.name], "seconds": before.get("seconds", 0.0)}
    entry |= {"done": False, "spliced": bool(before.get("spliced") or edited)}
    run.folder.record_stage(stage.name, entry)
    warnings = list(before.get("warnings", ()))
    try:
        with keeping_warnings(warnings):
            summary = with_restarts(
                run.resources.workers, run.config.runtime.restarts, stage.name, partial(stage.run, run)
            )
        entry |= {"summary": plain_summary(stage.name, summary), "done": True}
    finally:
        entry["seconds"] = round(entry["seconds"] + time.perf_counter() - started, 1)
        run.folder.record_stage(stage.name, entry | ({"warnings": warnings} if warnings else {}))
    chosen = entry["summary"].get("chosen_step")
    kept = "" if chosen is None else f"; kept the weights of step {chosen} of {entry['summary']['steps']}"
    log.info("%s: done in %.0f s%s", stage.name, entry["seconds"], kept)


def plain_summary(stage: str, summary: Any) -> dict[str, Any]:
    """Return a stage's summary as JSON data, with NumPy's and torch's numbers as Python's."""
    try:
        return dict(json.loads(json.dumps(dict(summary or {}), default=lambda value: value.tolist())))
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the stage {stage} must return a dictionary of numbers, text and lists") from error
