"""Pool seeds of a study that were run on different machines, and write its tables.

  python experiments/pool_seeds.py experiments/results/STUDY [COMPARISON ...]

Each seed of the given comparisons is kept in the results folder as scores per question, with none of the data's text.
It replaces what was kept of that seed, so it must have all of the arms that were. Run every seed with one config.
`comparison.md` and `comparison.csv` are then written for all the seeds there. The first arm is the baseline.
"""

import argparse
import json
import lzma
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from apex.analysis import exports
from apex.analysis.comparison import FinishedRun, compare
from apex.analysis.metrics import metric_names
from apex.analysis.predictions import Prediction
from apex.analysis.tables import comparison_tables
from apex.config.migrations import PLANNER_STAGES
from apex.core import InputError, Plan
from apex.core.errors import require
from apex.core.hashing import digest
from apex.io.storage import replacing, write_text
from apex.runs.finished import read_finished
from apex.runs.folder import RunFolder
from apex.runs.sweeps.comparison import ComparisonFolder

FORMAT = 1


def keep(
    comparison: ComparisonFolder,
    results: Path,
    amend: Callable[[RunFolder, FinishedRun], FinishedRun] = lambda _, run: run,
) -> None:
    """`amend` may add to a run's metrics."""
    seeds: dict[int, dict[str, Any]] = defaultdict(dict)
    for arm, paths in comparison.members().items():
        for path in paths:
            run = amend(RunFolder(path), read_finished(RunFolder(path)))
            sets = {
                name: {row: list(map(_wordless, ls)) for row, ls in rows.items()} for name, rows in run.sets.items()
            }
            metrics = [line for line in run.metrics if line["stage"] in run.planner_stages]
            kept = replace(run, name=path.name, sets=sets, metrics=metrics, facts={}, warnings=())
            seeds[run.seed][arm] = asdict(kept)
    for seed, arms in seeds.items():
        path = results / f"seed-{seed}.json.xz"
        lost = ", ".join(sorted(_read(path).keys() - arms.keys())) if path.exists() else ""
        require(not lost, f"{path}: has arms that the comparison lacks ({lost}); run them too, or remove the file")
    for seed, arms in seeds.items():
        with replacing(results / f"seed-{seed}.json.xz") as temporary:
            temporary.write_bytes(lzma.compress(json.dumps({"format": FORMAT, "arms": arms}).encode()))


def pooled(results: Path) -> dict[str, list[FinishedRun]]:
    arms: dict[str, list[FinishedRun]] = defaultdict(list)
    for path in sorted(results.glob("seed-*.json.xz")):
        for arm, run in _read(path).items():
            arms[arm].append(FinishedRun(**({"planner_stages": PLANNER_STAGES} | run)))
    require(arms, f"{results}: has no seed yet; give the `out` of an `apex compare` too")
    return arms


def write_tables(results: Path) -> None:
    arms = pooled(results)
    record = compare(arms, next(iter(arms)))
    write_text(results / "comparison.md", exports.markdown(comparison_tables(record)))
    write_text(results / "comparison.csv", exports.spreadsheet(record))


def _read(path: Path) -> dict[str, Any]:
    stored = json.loads(lzma.decompress(path.read_bytes()))
    require(stored["format"] == FORMAT, f"{path}: has format {stored['format']}; upgrade apex-searcher")
    return dict(stored["arms"])


def _wordless(line: Prediction) -> Prediction:
    """Hashes serve to pair the questions, and to see that arms share a baseline. A gold plan keeps its graph."""
    graph = ["".join(f"#{parent + 1}" for parent in parents) for parents in Plan(line["gold_plan"]).parents]
    kept = {key: line[key] for key in ("kind", "group", "cost", "blame") if key in line}
    hashes = {"id": digest([line["id"], line["question"], line["gold"]], 10), "answer": digest(line["answer"], 4)}
    plans = {"plan": line["plan"] and [digest(line["plan"], 4)], "gold_plan": graph}
    return kept | hashes | plans | {"question": "", "gold": []} | {m: round(line[m], 6) for m in metric_names(line)}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("comparisons", nargs="*", type=Path, metavar="COMPARISON")
    options = parser.parse_args(arguments)
    try:
        for path in options.comparisons:
            keep(ComparisonFolder(path), options.results)
        write_tables(options.results)
    except InputError as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
