"""Reading finished runs, and drawing a run's report. Only JSON and YAML are read: nothing is built or unpickled."""

from collections.abc import Sequence
from typing import Any

from apex.analysis.comparison import FinishedRun
from apex.analysis.predictions import FIELDS, Prediction
from apex.config.migrations import PLANNER_STAGES
from apex.core.errors import require
from apex.io.storage import read_jsonl, read_versioned, write_text
from apex.runs.folder import FORMAT, RunFolder


def read_results(folder: RunFolder) -> dict[str, Any]:
    """Return a run's `results.json`. A run that is not finished is refused."""
    stages = folder.manifest()["stages"]
    # A stage that is under way may have outdated the results of an earlier, shorter run.
    done = "evaluate" in stages and all(entry["done"] for name, entry in stages.items() if name != "report")
    require(done, f"{folder.path}: is not finished; run its command again to finish it")
    return read_versioned(folder.results, FORMAT)


def read_finished(folder: RunFolder) -> FinishedRun:
    """Return a finished run's predictions and metrics."""
    results = read_results(folder)
    sets = {
        name: {row: _predictions(folder, name, row, found["n"]) for row in found["rows"]}
        for name, found in results["sets"].items()
    }
    overlap = {name: found.get("overlap", 0) for name, found in results["sets"].items()}
    stages = (results["planner_stage"],) if "planner_stage" in results else PLANNER_STAGES
    return FinishedRun(
        str(folder.path), folder.config()["seed"], results["method"], sets, folder.read_metrics(), overlap, stages
    )


def _predictions(folder: RunFolder, eval_set: str, row: str, count: int) -> Sequence[Prediction]:
    path = folder.predictions(eval_set, row)
    lines = read_jsonl(path)
    for number, line in enumerate(lines, 1):
        require(line.keys() >= FIELDS, f"{path}:{number}: is damaged; restore the file from a copy")
    require(len(lines) == count, f"{path}: has {len(lines)} of its {count} lines; restore it from a copy")
    return lines


def write_report(folder: RunFolder) -> None:
    """Draw a finished run's `report.html`."""
    from apex.analysis.report import run_report

    run = read_finished(folder)
    write_text(folder.report, run_report(folder.path.name, run, read_versioned(folder.results, FORMAT)))
