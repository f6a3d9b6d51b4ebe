"""Computes the numbers in `results.json` from predictions."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

from apex.analysis.blame import CULPRITS
from apex.analysis.intervals import mean_interval
from apex.analysis.predictions import Prediction
from apex.analysis.ranking import RECALLS
from apex.core import Example, Plan
from apex.core.groups import question_groups

SLICES: dict[str, Callable[[Prediction], str]] = {
    "by_hops": lambda line: str(len(line["gold_plan"]) or ""),
    "by_shape": lambda line: Plan(line["gold_plan"]).shape,
    "by_kind": lambda line: str(line["kind"]),
}


def metric_names(line: Prediction) -> list[str]:
    """Return the keys of a prediction that are scores to average."""
    return [key for key in line if key in ("em", "f1", "lucky") or key.startswith("plan_")]


def summarize(examples: Sequence[Example], rows: Mapping[str, Sequence[Prediction]], focus: str) -> dict[str, Any]:
    """Return one eval set's results. Each other row is subtracted from the row `focus`, question by question."""
    groups = question_groups(examples)

    def estimate(metric: str, values: Sequence[float]) -> dict[str, Any]:
        return {metric: fmean(values), f"{metric}_ci": mean_interval(values, groups)}

    summary: dict[str, Any] = {"n": len(examples), "groups": len(groups), "rows": {}, "differences": {}}
    for name, lines in rows.items():
        row = summary["rows"][name] = profile(lines)
        for metric in metric_names(lines[0]):
            row |= estimate(metric, [line[metric] for line in lines])
            if name != focus and focus in rows:
                gaps = [own[metric] - line[metric] for own, line in zip(rows[focus], lines, strict=True)]
                summary["differences"].setdefault(f"{focus} - {name}", {}).update(estimate(metric, gaps))
    return summary


def profile(lines: Sequence[Prediction]) -> dict[str, Any]:
    """Return a row's share of valid plans, its mean cost, recall and blame, and its scores by the kind of question."""
    found: dict[str, Any] = {"format_rate": fmean(bool(line["plan"]) for line in lines)}
    found |= {key: fmean(line["cost"][key] for line in lines) for key in lines[0]["cost"]}
    found |= {key: fmean(line[key] for line in lines) for key in RECALLS if all(key in line for line in lines)}
    if all("blame" in line for line in lines):
        found["blame"] = {culprit: fmean(line["blame"] == culprit for line in lines) for culprit in CULPRITS}
        found["several_faults"] = fmean(len(line.get("faults", ())) > 1 for line in lines)
    metrics = [metric for metric in metric_names(lines[0]) if all(metric in line for line in lines)]
    for key, label in SLICES.items():
        slices = defaultdict(list)
        for line in lines:
            slices[label(line)].append(line)
        found[key] = {
            name: {"n": len({line["id"] for line in part}), **{m: fmean(line[m] for line in part) for m in metrics}}
            for name, part in sorted(slices.items())
            if name
        }
    return found
