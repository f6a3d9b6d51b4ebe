"""Reading stored runs, and drawing a run's report. Only JSON and YAML are read: nothing is built or unpickled."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from apex.analysis.finished_run import FinishedRun
from apex.analysis.predictions import FIELDS, Prediction
from apex.config.migrations import PLANNER_STAGES
from apex.core.errors import require
from apex.io.storage import read_jsonl, read_versioned, write_text
from apex.runs.facts import algorithm, facts, terms
from apex.runs.folder import FORMAT, RunFolder

MOST_ROLLOUTS = 4000
"""About this many rollouts go into a report, from steps that are evenly spaced."""


def read_results(folder: RunFolder) -> dict[str, Any]:
    """Return a run's `results.json`. A run that is not finished is refused."""
    require(not folder.is_export, f"{folder.path}: is an export; its README.md has its scores")
    require(is_finished(folder), f"{folder.path}: is not finished; run its command again to finish it")
    return read_versioned(folder.results, FORMAT)


def is_finished(folder: RunFolder) -> bool:
    """Whether the run has its results. A stage that is under way may have outdated those of a shorter run."""
    stages = folder.manifest()["stages"]
    return "evaluate" in stages and all(entry["done"] for name, entry in stages.items() if name != "report")


def read_finished(folder: RunFolder, rollouts: int = 0) -> FinishedRun:
    """Return a finished run's predictions and metrics, with about this many of its rollouts."""
    results = read_results(folder)
    sets = {
        name: {row: _predictions(folder, name, row, found["n"]) for row in found["rows"]}
        for name, found in results["sets"].items()
    }
    overlap = {name: found.get("overlap", 0) for name, found in results["sets"].items()}
    ran = tuple(name for name in PLANNER_STAGES if name in folder.manifest()["stages"])
    stages = (results["planner_stage"],) if "planner_stage" in results else ran
    so_far = _read_training(folder, rollouts)
    return replace(
        so_far,
        method=results["method"],
        sets=sets,
        overlap=overlap,
        planner_stages=stages,
        planner_unchanged=results.get("planner_unchanged", False),
    )


def _read_training(folder: RunFolder, rollouts: int) -> FinishedRun:
    """Return what a run has before it is evaluated."""
    config, manifest = folder.config(), folder.manifest()
    rl, stages = config["rl"], manifest["stages"].items()
    warnings = [f"{name}: {text}" for name, entry in stages for text in entry.get("warnings", ())]
    files = sorted(folder.rollouts.glob("step-*.jsonl"))
    count = min(len(files), max(2, rollouts // (rl["questions"] * rl["samples"]))) if rollouts else 0
    chosen = [files[round(n * (len(files) - 1) / max(count - 1, 1))] for n in range(count)]
    return FinishedRun(
        str(folder.path),
        config["seed"],
        config["method"]["name"],
        {},
        # Release 0.1.0 logged no `groups`, and always drew this many.
        [{"groups": rl["questions"]} | line if "tied_groups" in line else line for line in folder.read_metrics()],
        facts=facts(config, manifest),
        warnings=[*manifest.get("warnings", ()), *warnings],
        val_size=folder.split_sizes()["val"],
        rollouts=[line for path in chosen for line in read_jsonl(path)],
        terms=terms(config, manifest),
        algorithm=algorithm(rl) if "rl" in manifest["stages"] and rl["steps"] else None,
        kept_step=manifest["stages"].get("rl", {}).get("summary", {}).get("chosen_step"),
    )


def _predictions(folder: RunFolder, eval_set: str, row: str, count: int) -> Sequence[Prediction]:
    path = folder.predictions(eval_set, row)
    lines = read_jsonl(path)
    for number, line in enumerate(lines, 1):
        require(line.keys() >= FIELDS, f"{path}:{number}: is damaged; restore the file from a copy")
    require(len(lines) == count, f"{path}: has {len(lines)} of its {count} lines; restore it from a copy")
    return lines


def write_report(folder: RunFolder) -> None:
    """Draw a run's `report.html`. That of a run under way has its training so far."""
    from apex.analysis.report import run_report, unfinished_report

    if is_finished(folder):
        page = run_report(folder.path.name, read_finished(folder, MOST_ROLLOUTS), read_results(folder))
    else:
        page = unfinished_report(folder.path.name, _read_training(folder, MOST_ROLLOUTS), folder.manifest()["stages"])
    write_text(folder.report, page)
