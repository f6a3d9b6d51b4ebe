"""Says in a sentence what a run has learnt, and picks questions that show it."""

from collections.abc import Mapping, Sequence
from typing import Any

from apex.analysis.predictions import Prediction
from apex.analysis.tables import percent

_BASELINES = {"single_shot": "a single search", "warm_start": "its warm start"}


def takeaway(name: str, found: Mapping[str, Any], method: str, planner_unchanged: bool = False) -> str:
    """Say how the method's F1 compares with its baselines' on an eval set, or return "" if it has none."""
    clauses, one_model = [], planner_unchanged and "warm_start" in found["rows"]
    for row, words in _BASELINES.items():
        gap = found["differences"].get(f"{method} - {row}", {})
        if "f1" in gap and not (one_model and row == "warm_start"):
            low, high = gap["f1_ci"] or (-1, 1)
            noise = "" if low > 0 or high < 0 else ", which is within noise"
            clauses.append(f"{percent(abs(gap['f1']))} {'below' if gap['f1'] < 0 else 'above'} {words}{noise}")
    sentences = [one_model_note(f"`{method}`", "`warm_start`")] if one_model else []
    if clauses:
        score = percent(found["rows"][method]["f1"])
        sentences.insert(0, f"On {name}, `{method}` scores {score} F1: {', and '.join(clauses)}.")
    return " ".join(sentences)


def one_model_note(row: str, start: str = "warm_start") -> str:
    """Return the sentence for a run whose planner ended its training as it began."""
    return f"Training kept the weights of step 0, so the rows {row} and {start} are one model."


def showcase(lines: Sequence[Prediction], count: int) -> list[Prediction]:
    """Return some of the predictions, with those first that are right, by two or three steps like the gold ones."""
    ranks = [(not line.get("em"), len(line["steps"]) not in (2, 3), -line.get("plan_f1", 0)) for line in lines]
    return [lines[at] for at in sorted(range(len(lines)), key=ranks.__getitem__)[:count]]
