"""From episodes to the numbers in `results.json`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from apex.analysis.intervals import mean_interval
from apex.core import Episode, Example, exact_match, token_f1
from apex.core.groups import question_groups

Prediction = dict[str, Any]
"""One line of a predictions file."""


def episode_record(episode: Episode) -> dict[str, Any]:
    steps = [
        {
            "question": step.text,
            "answer": step.answer,
            "rounds": [
                {"query": round_.query, "passages": [{"id": p.id, "title": p.title} for p in round_.passages]}
                for round_ in step.rounds
            ],
        }
        for step in episode.steps
    ]
    plan = list(episode.plan.steps) if episode.plan else []
    unparsed = {} if episode.plan else {"invalid_plan": episode.text}
    return {"answer": episode.answer, "plan": plan, **unparsed, "steps": steps, "cost": asdict(episode.cost)}


def answer_scores(example: Example, answer: str) -> dict[str, float]:
    return {"em": exact_match(answer, example.answers), "f1": token_f1(answer, example.answers, example.scoring)}


def prediction(example: Example, episode: Episode, plan_f1: float | None) -> Prediction:
    head = {"id": example.id, "question": example.question, "gold": list(example.answers), "kind": example.kind}
    return head | episode_record(episode) | answer_scores(example, episode.answer) | {"plan_f1": plan_f1}


def summarize(examples: Sequence[Example], rows: Mapping[str, Sequence[Prediction]], focus: str) -> dict[str, Any]:
    """One eval set's results. `focus` is the row that each of the others is subtracted from, question by question."""
    groups = question_groups(examples)

    def estimate(metric: str, values: Sequence[float]) -> dict[str, Any]:
        return {metric: fmean(values), f"{metric}_ci": mean_interval(values, groups)}

    def columns(predictions: Sequence[Prediction]) -> dict[str, list[float]]:
        found = {metric: [line[metric] for line in predictions] for metric in ("em", "f1", "plan_f1")}
        return {metric: values for metric, values in found.items() if None not in values}

    summary: dict[str, Any] = {"n": len(examples), "groups": len(groups), "rows": {}, "differences": {}}
    for name, predictions in rows.items():
        row = summary["rows"][name] = _means(predictions)
        for metric, values in columns(predictions).items():
            row |= estimate(metric, values)
        if name != focus and focus in rows:
            difference = summary["differences"].setdefault(f"{focus} - {name}", {})
            for metric, values in columns(predictions).items():
                difference |= estimate(metric, [line[metric] - v for line, v in zip(rows[focus], values, strict=True)])
    return summary


def _means(predictions: Sequence[Prediction]) -> dict[str, Any]:
    by_kind = defaultdict(list)
    for line in predictions:
        by_kind[line["kind"]].append(line["f1"])
    return {
        "format_rate": fmean(bool(line["plan"]) for line in predictions),
        **{key: fmean(line["cost"][key] for line in predictions) for key in predictions[0]["cost"]},
        "by_kind": {kind: {"n": len(f1), "f1": fmean(f1)} for kind, f1 in sorted(by_kind.items()) if kind},
    }
