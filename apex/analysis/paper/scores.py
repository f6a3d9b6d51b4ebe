"""The numbers of the main result: each row's scores on each eval set, with their spread over seeds."""

from collections.abc import Mapping
from statistics import stdev
from typing import Any, NamedTuple

from apex.analysis.comparison import run_row
from apex.analysis.finished_run import Arms
from apex.analysis.tables import metrics_of

_ORACLE = "gold_plan"


class Score(NamedTuple):
    """One metric of one row on one eval set, from 0 to 1. It is a line of `result.csv`."""

    set: str
    row: str
    metric: str
    mean: float
    seeds: int
    sd: float | None
    """The sample standard deviation over seeds, if there are several."""
    lowest_seed: float
    highest_seed: float
    ci_low: float | None
    ci_high: float | None
    oracle: bool
    """Whether the row is given the gold plans, and so does not compete with the others."""


def row_order(arms: Arms, sets: Mapping[str, Any]) -> list[str]:
    """Return the rows as a paper lists them: the baselines, then the arms, and last those that read gold plans."""
    rows = dict.fromkeys([*(row for found in sets.values() for row in found["rows"]), *arms])
    return sorted(rows, key=lambda row: (_is_oracle(arms, row), row in arms))


def main_scores(arms: Arms, sets: Mapping[str, Any], labels: Mapping[str, str]) -> list[Score]:
    """Return EM and F1 for the rows that `labels` names. A set with no gold answers has its plan metrics instead."""
    scores = []
    for row, label in labels.items():
        for name, found in sets.items():
            values, metrics = found["rows"].get(row, {}), metrics_of(found["rows"])
            for metric in [metric for metric in ("em", "f1") if metric in metrics] or metrics:
                if metric in values:
                    by_seed = values.get(f"{metric}_by_seed", [values[metric]])
                    spread = (len(by_seed), stdev(by_seed) if by_seed[1:] else None, min(by_seed), max(by_seed))
                    low, high = values[f"{metric}_ci"] or (None, None)
                    scores.append(Score(name, label, metric, values[metric], *spread, low, high, _is_oracle(arms, row)))
    return scores


def _is_oracle(arms: Arms, row: str) -> bool:
    return (arms[row][0].method if row in arms else run_row(row)) == _ORACLE
