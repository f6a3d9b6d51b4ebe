"""Compares arms question by question. An arm is one recipe, run with a few seeds."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean, median
from typing import Any

import numpy as np

from apex.analysis.finished_run import Arms, FinishedRun
from apex.analysis.metrics import metric_names, profile
from apex.analysis.paired import estimate
from apex.analysis.predictions import Prediction
from apex.core.errors import InputError

Seeded = dict[int, Sequence[Prediction]]
"""One row's predictions, by seed."""
_REFERENCES = ("warm_start", "gold_plan")


def compare(arms: Arms, baseline: str | None = None) -> dict[str, Any]:
    """Return each arm's means, and its differences from `baseline` or, without one, from every other arm."""
    first, *others = (run for runs in arms.values() for run in runs)
    for run in others:
        _require_same_questions(first, run)
    pairs = [(a, baseline) for a in arms if a != baseline] if baseline else [(b, a) for a, b in combinations(arms, 2)]
    sets = {}
    for name in first.sets:
        rows, lines = table_rows(arms, name), first.sets[name][first.method]
        groups = {line["id"]: line["group"] for line in lines}
        families = {"between arms": {f"{a} - {b}": (rows[a], rows[b]) for a, b in pairs}}
        for row in _REFERENCES:
            families[f"against {row}"] = _paired_with(arms, name, row)
        sets[name] = {
            "n": len(lines),
            "groups": len(set(groups.values())),
            "overlap": {arm: max(run.overlap.get(name, 0) for run in runs) for arm, runs in arms.items()},
            "rows": {label: _means(seeded, groups) for label, seeded in rows.items()},
            "differences": [
                {"family": title} | entry
                for title, family in families.items()
                for entry in _differences(family, groups)
            ],
        }
    seconds = {arm: fmean(map(_training_seconds, runs)) for arm, runs in arms.items()}
    return {"sets": sets, "training_seconds": seconds}


def against(arms: Arms, eval_set: str, row: str) -> list[dict[str, Any]]:
    """Return each arm's differences from one of its own runs' other rows."""
    first = next(iter(arms.values()))[0]
    groups = {line["id"]: line["group"] for line in first.sets[eval_set][first.method]}
    return _differences(_paired_with(arms, eval_set, row), groups)


def _paired_with(arms: Arms, eval_set: str, row: str) -> dict[str, tuple[Seeded, Seeded]]:
    return {
        f"{arm} - {row}": ({run.seed: run.sets[eval_set][run.method] for run in runs}, other)
        for arm, runs in arms.items()
        if runs[0].method != row and (other := _seeded(runs, eval_set, row))
    }


def table_rows(arms: Arms, eval_set: str) -> dict[str, Seeded]:
    """Return the predictions of each arm, and then of the runs' other rows, whose names are put in brackets.

    Arms that gave the same answers in such a row share it. Unless all do, its name says which, as `(single_shot: a)`.
    """
    rows: dict[str, Seeded] = {arm: {r.seed: r.sets[eval_set][r.method] for r in runs} for arm, runs in arms.items()}
    for row in dict.fromkeys(row for runs in arms.values() for row in runs[0].sets[eval_set]):
        seeded = {arm: _seeded(runs, eval_set, row) for arm, runs in arms.items() if runs[0].method != row}
        versions: list[list[str]] = []
        for arm in filter(seeded.get, seeded):
            if same := next((holders for holders in versions if _agree(arms[holders[0]], arms[arm], row)), None):
                same.append(arm)
            else:
                versions.append([arm])
        for holders in versions:
            name = row if len(holders) == len(arms) else f"{row}: {_in_common(holders, list(arms))}"
            rows[f"({name})"] = {seed: lines for arm in holders for seed, lines in seeded[arm].items()}
    return rows


def run_row(label: str) -> str:
    """Return the name that a baseline of `table_rows` has in its runs."""
    return label.strip("()").partition(": ")[0]


def _agree(first: Sequence[FinishedRun], second: Sequence[FinishedRun], row: str) -> bool:
    """Whether two arms have a seed in common, and under each such seed the same answers in a row, on every set."""
    pairs = [(a, b) for a in first for b in second if a.seed == b.seed]
    sets = [(a.sets[name].get(row, ()), b.sets[name].get(row, ())) for a, b in pairs for name in a.sets]
    return bool(pairs) and all(_answers(ours) == _answers(theirs) for ours, theirs in sets)


def _in_common(some: Sequence[str], arms: Sequence[str]) -> str:
    """Name some of the arms by a swept value that they alone have, such as `executor=t5`, or else list them."""
    words = (word for word in some[0].split() if "=" in word and some[1:])
    return next((word for word in words if [arm for arm in arms if word in arm.split()] == some), ", ".join(some))


def _seeded(runs: Sequence[FinishedRun], eval_set: str, row: str) -> Seeded:
    return {run.seed: run.sets[eval_set][row] for run in runs} if all(row in r.sets[eval_set] for r in runs) else {}


def _answers(lines: Sequence[Prediction]) -> dict[str, Any]:
    return {line["id"]: (line["answer"], line["plan"]) for line in lines}


def _require_same_questions(first: FinishedRun, second: FinishedRun) -> None:
    def asked(run: FinishedRun) -> set[tuple[str, ...]]:
        lines = ((name, line) for name, rows in run.sets.items() for line in rows[run.method])
        return {(name, line["id"], line["question"], *line["gold"]) for name, line in lines}

    if apart := asked(first) ^ asked(second):
        name, key, *_ = min(apart)
        raise InputError(
            f"{first.name} and {second.name} were evaluated on different questions, such as {key!r} of {name}, so they "
            "cannot be paired; run `apex eval` on both with one data.eval, and compare those"
        )


def _metrics(*rows: Seeded) -> list[str]:
    firsts = [lines[0] for seeded in rows for lines in seeded.values()]
    return [metric for metric in metric_names(firsts[0]) if all(metric in line for line in firsts)]


def _table(seeded: Seeded, seeds: Sequence[int], metric: str, groups: Mapping[str, int]) -> np.ndarray:
    """Return a metric's values as [seeds, questions], with the questions matched by id."""
    by_id = [{line["id"]: line[metric] for line in seeded[seed]} for seed in seeds]
    return np.array([[scores[key] for key in groups] for scores in by_id], dtype=np.float64)


def _means(seeded: Seeded, groups: Mapping[str, int]) -> dict[str, Any]:
    seeds = sorted(seeded)
    found = {"seeds": seeds} | profile([line for lines in seeded.values() for line in lines])
    for metric in _metrics(seeded):
        table = _table(seeded, seeds, metric, groups)
        spread = estimate(table, list(groups.values()))
        interval = _bounded(spread.interval(), table, 0) if spread else None
        found |= {metric: float(table.mean()), f"{metric}_ci": interval, f"{metric}_by_seed": table.mean(1).tolist()}
    return found


def _differences(family: Mapping[str, tuple[Seeded, Seeded]], groups: Mapping[str, int]) -> list[dict[str, Any]]:
    """Estimate each pair's difference in each metric, corrected for the number of pairs in the family."""
    entries, count = [], len(family)
    for label, (a, b) in family.items():
        # Equal seeds share their early stages, so they are paired. Any others are independent, and any pairing will do.
        common, size = a.keys() & b.keys(), min(len(a), len(b))
        ours, theirs = ([*sorted(common), *sorted(side.keys() - common)][:size] for side in (a, b))
        for metric in _metrics(a, b):
            gaps = _table(a, ours, metric, groups) - _table(b, theirs, metric, groups)
            entry = {"pair": label, "metric": metric, "seeds": size, "difference": float(gaps.mean())}
            entry |= {"ci": None, "p": None, "differs": False, "detectable": None}
            if found := estimate(gaps, list(groups.values())):
                entry |= {"ci": _bounded(found.interval(count), gaps, -1), "p": found.p_value(count)}
                entry |= {"differs": abs(found.mean) > found.margin(count), "detectable": found.detectable(count)}
            entries.append(entry)
    return entries


def _bounded(interval: Sequence[float], values: np.ndarray, least: float) -> list[float]:
    """Clip an interval to the values that a score can have. With few seeds, it can reach past them."""
    return [max(interval[0], float(min(least, values.min()))), min(interval[1], float(max(1, values.max())))]


def _training_seconds(run: FinishedRun) -> float:
    """Return the planner's training time after its warm start, as median step times steps, which pauses do not move."""
    seconds = [line["seconds"] for line in run.metrics if line["stage"] in run.planner_stages and line["step"]]
    return float(median(seconds) * len(seconds)) if seconds else 0.0
