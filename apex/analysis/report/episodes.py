"""The data behind the report's episode browser."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from apex.analysis.comparison import Seeded
from apex.analysis.predictions import Prediction

_MOST_EPISODES = 12_000
"""The most episodes shown of an eval set, over all arms and seeds. It keeps the page to some tens of megabytes."""
_OF_QUESTION = ("id", "question", "kind", "gold", "gold_plan", "gold_step_answers")
_OF_EPISODE = ("answer", "plan", "invalid_plan", "em", "f1", "plan_f1", "reward", "terms", "step_rewards")


def browser_data(sets: Mapping[str, Mapping[str, Seeded]], arms: Sequence[str]) -> dict[str, Any]:
    """Return each set's questions and views. A view is one row's episodes under one seed. Passages are stored once.

    The first view opens beside the second arm or, if there is only one arm, beside the warm start.
    """
    passages: dict[tuple[str, str, str], int] = {}

    def episode(line: Prediction) -> dict[str, Any]:
        def number(passage: Mapping[str, str]) -> int:
            return passages.setdefault((passage["id"], passage["title"], passage["text"]), len(passages))

        steps = [
            step | {"rounds": [[r["query"], list(map(number, r["passages"]))] for r in step["rounds"]]}
            for step in line["steps"]
        ]
        return {key: line[key] for key in _OF_EPISODE if key in line} | {
            "steps": steps,
            "own": list(map(number, line.get("own_passages", ()))),
            "missing": list(map(number, line.get("missing_passages", ()))),
            "faults": line.get("faults", [line["blame"]] if line.get("blame") else []),
            "reasons": line.get("fault_reasons"),
            "tokens": line["cost"]["tokens"],
        }

    found = []
    for name, rows in sets.items():
        views = {(row, seed): lines for row, seeded in rows.items() for seed, lines in sorted(seeded.items())}
        first = next(iter(views.values()))
        asked = first[: max(1, _MOST_EPISODES // len(views))]
        shown = []
        for (row, seed), lines in views.items():
            by_id = {line["id"]: line for line in lines}
            label = f"{row}, seed {seed}" if len(rows[row]) > 1 else row
            shown.append({"label": label, "episodes": [episode(by_id[line["id"]]) for line in asked]})
        questions = [{key: line[key] for key in _OF_QUESTION} for line in asked]
        supports = defaultdict(set)  # Of a page in many chunks, a line lists only those that its episode saw.
        for line in chain(*views.values()):
            supports[line["id"]].update(line["supports"])
        questions = [question | {"supports": sorted(supports[question["id"]])} for question in questions]
        rival = next((row for row in (*arms[1:], "warm_start", "(warm_start)", *list(rows)[1:]) if row in rows), None)
        seed = next(iter(views))[1]
        places = [place for place, (row, _) in enumerate(views) if row == rival and place]
        beside = min(places, key=lambda place: list(views)[place][1] != seed, default=-1)
        found.append({"name": name, "total": len(first), "questions": questions, "views": shown, "beside": beside})
    return {"sets": found, "passages": list(passages)}
