"""Scores a predictions file against gold questions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from apex.analysis.predictions import answer_scores
from apex.core import Episode, Example
from apex.rl.environment import PlanEnvironment


def score_predictions(
    examples: Sequence[Example], predictions: Mapping[str, Episode], environment: PlanEnvironment | None = None
) -> dict[str, Any]:
    """Return the mean scores and a row for each question. A missing prediction scores 0 and stays in the count."""
    rows: list[dict[str, Any]] = [
        {"id": e.id, **(answer_scores(e, predictions[e.id].answer) if e.id in predictions else {"em": 0.0, "f1": 0.0})}
        for e in examples
    ]
    summary = {
        "n": len(rows),
        "em": fmean(row["em"] for row in rows),
        "f1": fmean(row["f1"] for row in rows),
        "missing": sum(example.id not in predictions for example in examples),
        "unknown": len(predictions.keys() - {example.id for example in examples}),
    }
    if environment:
        episodes = [replace(predictions.get(e.id, Episode("", None)), question=e.question) for e in examples]
        for row, value in zip(rows, environment.plan_rewards(examples, episodes), strict=True):
            row["plan_reward"] = value
        summary["plan_reward"] = fmean(row["plan_reward"] for row in rows)
        summary["without_gold_plan"] = sum(example.plan is None for example in examples)
    return summary | {"rows": rows}
