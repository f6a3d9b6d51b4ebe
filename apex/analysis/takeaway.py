"""Says in a sentence what a run has learnt, and picks questions that show it."""

from collections.abc import Mapping, Sequence
from typing import Any

from apex.analysis.predictions import Prediction
from apex.analysis.tables import percent

_BASELINES = {"single_shot": "a single search", "warm_start": "its warm start"}


def takeaway(name: str, found: Mapping[str, Any], method: str) -> str:
    """Return one sentence on how the method's F1 compares with its baselines' on an eval set, or "" if it has none."""
    clauses = []
    for row, words in _BASELINES.items():
        if "f1" in (gap := found["differences"].get(f"{method} - {row}", {})):
            low, high = gap["f1_ci"] or (-1, 1)
            noise = "" if low > 0 or high < 0 else ", which is within noise"
            clauses.append(f"{percent(abs(gap['f1']))} {'below' if gap['f1'] < 0 else 'above'} {words}{noise}")
    if not clauses:
        return ""
    return f"On {name}, `{method}` scores {percent(found['rows'][method]['f1'])} F1: {', and '.join(clauses)}."


def showcase(lines: Sequence[Prediction], count: int) -> list[Prediction]:
    """Return some of the predictions, with those first that are right, by two or three steps like the gold ones."""
    ranks = [(not line.get("em"), len(line["steps"]) not in (2, 3), -line.get("plan_f1", 0)) for line in lines]
    return [lines[at] for at in sorted(range(len(lines)), key=ranks.__getitem__)[:count]]
