"""What the studies on real data share: running their arms, keeping each question's scores, and intervals.

A study resumes, and its arms share the stages that they have in common. The results folder gets each arm's scores per
question, with none of the data's text, and the tables are of all that is kept there. Without `--data` nothing is run.
"""

import argparse
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch
from transformers.utils import logging as transformers_logging

import apex
from apex.analysis.paired import estimate
from apex.config.overrides import quote
from apex.core.progress import log_to_stderr
from apex.io.storage import write_json, write_text
from apex.runs import pipeline
from apex.runs.finished import read_results
from apex.runs.folder import RunFolder
from apex.runs.implied import configure
from apex.runs.sharing import SharedStages
from experiments.benchmarks.harness.hardware import identify

_RESULTS = Path(__file__).absolute().parents[1] / "results"


@dataclass(frozen=True)
class Setting:
    """Where a study's data and runs are, for one seed."""

    data: Path
    """A folder with NAME_train.jsonl and NAME_dev.jsonl for each set, and corpus.jsonl.gz."""
    runs: Path
    seed: int

    def run(self, arm: str) -> Path:
        """Return the folder of an arm's run."""
        return self.runs / f"{arm}-{self.seed}"

    def files(self, train: Sequence[str | Path], eval: Sequence[str | Path]) -> list[str]:
        """Return the overrides that name these files of the data folder, and its corpus."""
        listed = {
            key: ",".join(quote(str(self.data / name)) for name in names)
            for key, names in {"train": train, "eval": eval}.items()
        }
        corpus = quote(str(self.data / "corpus.jsonl.gz"))
        return [*(f"data.{key}=[{paths}]" for key, paths in listed.items()), f"data.corpus={corpus}"]


Arms = Mapping[str, Sequence[str]]
"""Each arm's overrides. An arm that begins with `run=DIR` evaluates that run, and any other trains."""


@dataclass(frozen=True)
class Results:
    """All that a results folder holds."""

    scores: pd.DataFrame
    """A line for each arm, seed, set, row and question. Its `name` is ARM.ROW, and its scores are in percent."""
    runs: pd.DataFrame
    """A line for each arm and seed, with its hardware, the `seconds` of each stage, and RL's `curve`."""

    @classmethod
    def read(cls, folder: Path) -> "Results":
        """Read a results folder."""
        runs = pd.DataFrame(json.loads(path.read_text()) for path in sorted(folder.glob("*.json")))
        scores = pd.concat(map(pd.read_csv, sorted(folder.glob("*.csv.xz"))), ignore_index=True)
        return cls(scores.assign(name=scores.arm + "." + scores.row), runs)

    def interval(self, sets: str | Sequence[str], row: str, less: str = "", metric: str = "f1") -> str:
        """Return a row's score, or its lead over another, as a mean over the sets with its 95% interval.

        A row is named as `ARM.ROW`. The result is empty if it has not been run. If one of the two has only one seed,
        that is set against each seed of the other.
        """
        sets = [sets] if isinstance(sets, str) else sets
        lines = self.scores[self.scores.set.isin(sets) & self.scores.name.isin([row, less])].dropna(subset=metric)
        if not {row, less or row} <= {*lines.name}:
            return ""
        table = lines.pivot(index=["set", "question", "group"], columns=["name", "seed"], values=metric)
        values = (_lead(table[row], table[less]) if less else table[row]).dropna(axis="columns")
        weights = len(values) / len(sets) / values.groupby("set").transform("size")
        groups = pd.factorize(values.index.droplevel("question"))[0].tolist()
        found = estimate(values.mul(weights, axis="index").T, groups) if values.size else None
        form = "{:+.1f} [{:+.1f}, {:+.1f}]" if less else "{:.1f} [{:.1f}, {:.1f}]"
        return form.format(found.mean, *found.interval()) if found else ""

    def mean(self, row: str, column: str, sets: Sequence[str] = ()) -> float:
        """Return the mean of a column for a row, on these sets or on all."""
        lines = self.scores[self.scores.set.isin(sets)] if sets else self.scores
        return float(lines[lines.name == row][column].mean())

    def minutes(self, arm: str, *stages: str) -> str:
        """Return the minutes that these stages of an arm took, or all of them, on each number of cores."""
        own = self.runs[self.runs.arm == arm]
        seconds = own.seconds.map(lambda times: sum(times.get(stage, 0) for stage in stages or times))
        return ", ".join(f"{mean / 60:.0f} on {cores}" for cores, mean in seconds.groupby(own.cores).mean().items())


def _lead(row: pd.DataFrame, less: pd.DataFrame) -> pd.DataFrame:
    if len(row.columns) == 1 < len(less.columns):
        return -_lead(less, row)
    return row.sub(less.squeeze("columns"), axis="index")


def table(cells: Mapping[str, Mapping[str, object]]) -> str:
    """Return rows of cells, by their column, as Markdown."""
    return str(pd.DataFrame.from_dict(dict(cells), orient="index").fillna("").to_markdown(disable_numparse=True))


def run_study(
    name: str,
    about: str | None,
    arms: Callable[[Setting], Arms],
    tables: Callable[[Results, Path], str],
    seeds: Sequence[int] = (0, 1, 2),
) -> None:
    """Run a study as its command line says, and write and print its tables."""
    parser = argparse.ArgumentParser(
        description=about, epilog=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("overrides", nargs="*", help="for every arm that trains")
    parser.add_argument("--data", type=Path, help="the folder of the data")
    parser.add_argument("--results", type=Path, default=_RESULTS / name)
    parser.add_argument("--runs", type=Path, default=Path("runs") / name)
    parser.add_argument("--seeds", type=int, nargs="+", default=seeds)
    parser.add_argument("--arms", nargs="+", help="all, unless some are named")
    options = parser.parse_args()
    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity_error()
    log_to_stderr()
    options.results.mkdir(parents=True, exist_ok=True)
    for seed in options.seeds if options.data else ():
        setting = Setting(options.data.absolute(), options.runs.absolute(), seed)
        overrides = arms(setting)
        for arm in options.arms or overrides:
            _keep(_run(arm, overrides[arm], setting, options.overrides), arm, seed, options.results)
    text = tables(Results.read(options.results), options.results)
    write_text(options.results / "tables.md", f"{text}\n")
    print(text)


def _run(arm: str, overrides: Sequence[str], setting: Setting, further: Sequence[str]) -> apex.TrainedRun:
    if overrides[0].startswith("run="):
        return apex.evaluate(overrides[0].removeprefix("run="), *overrides[1:], out=setting.run(arm))
    values = configure([*overrides, *further, f"seed={setting.seed}", f"out={quote(str(setting.run(arm)))}"])
    return apex.load(pipeline.train(values, SharedStages(setting.runs / "shared")).path)


def _keep(run: apex.TrainedRun, arm: str, seed: int, results: Path) -> None:
    lines, metrics, folder = run.predictions(), run.metrics(), RunFolder(run.path)
    scores = lines.filter(["em", "f1", "plan_f1", "recall_at_2", "recall_at_5"]).mul(100).round(2)
    kept = lines[["set", "row", "group", "kind"]].assign(
        arm=arm,
        seed=seed,
        question=lines.groupby(["set", "row"]).cumcount(),
        tokens=lines.cost.map(lambda cost: cost["tokens"]),
        steps=lines.plan.map(lambda plan: len(plan or ())),
    )
    kept.join(scores).to_csv(results / f"{arm}-{seed}.csv.xz", index=False)
    curve = metrics[metrics.stage == "rl"].filter(["step", "seconds", "reward", "val_f1"]) if len(metrics) else metrics
    record = {"arm": arm, "seed": seed, "processor": identify("cpu")["name"], "cores": torch.get_num_threads()}
    record["precision"] = folder.precision()
    record["seconds"] = {name: round(entry["seconds"]) for name, entry in folder.manifest()["stages"].items()}
    record["curve"] = json.loads(curve.round(4).to_json(orient="split", index=False))
    record["cache"] = {name: own["cache"] for name, own in read_results(folder)["sets"].items() if "cache" in own}
    write_json(results / f"{arm}-{seed}.json", record)
