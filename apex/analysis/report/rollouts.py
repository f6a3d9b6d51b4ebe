"""The data behind the report's browser of training rollouts, and a summary of how the plans changed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from statistics import fmean
from typing import Any

from apex.analysis.finished_run import Arms, FinishedRun
from apex.analysis.report.figure import Plot, Series, axis, trace
from apex.analysis.tables import Table
from apex.analysis.trouble import reward_terms
from apex.core.names import NAME

Rollout = Mapping[str, Any]
_LENGTHS = ("invalid", "1 step", "2 steps", "3 steps", "4 or more")
_LENGTH_COLOURS = ("#b4382a", "#c6dbef", "#82b4db", "#3f83c0", "#12457f")
_NUMBER = re.compile(r"(?<![#\d])\d+")
_WORDINGS = 4
"""How many of the wordings that rose most are listed, and how many of those that fell most."""


def browser_data(runs: Mapping[str, FinishedRun]) -> list[dict[str, Any]]:
    """Return each run's groups, and the weights at each of its steps. A group lists equal rollouts once."""
    found = []
    for name, run in runs.items():
        grouped = groupby(run.rollouts, key=lambda rollout: (rollout["step"], rollout["id"], rollout["question"]))
        groups = [{"step": s, "id": i, "question": q, "plans": _distinct(list(own))} for (s, i, q), own in grouped]
        steps = {group["step"] for group in groups}
        lines = (line for line in run.metrics if line["stage"] == "rl" and line["step"] in steps)
        weights = {line["step"]: {term: line[f"weight/{term}"] for term in reward_terms(line)} for line in lines}
        found += [{"name": name, "groups": groups, "weights": weights}] if groups else []
    return found


def _distinct(group: Sequence[Rollout]) -> list[dict[str, Any]]:
    shown: dict[str, dict[str, Any]] = {}
    for rollout in sorted(group, key=lambda rollout: -rollout["reward"]):
        by_token = rollout["advantage"] if isinstance(rollout["advantage"], list) else [rollout["advantage"]]
        own = {key: rollout[key] for key in ("plan", "invalid_plan", "answer") if key in rollout} | {
            "answers": [None if step.get("failed") else step["answer"] for step in rollout["steps"]],
            "found": [[p["title"] for r in step["rounds"] for p in r["passages"]] for step in rollout["steps"]],
            "terms": {term: None if value is None else round(value, 3) for term, value in rollout["terms"].items()},
            "reward": round(rollout["reward"], 3),
            "advantage": [round(summary(by_token or [0]), 3) for summary in (fmean, min, max)],
        }
        shown.setdefault(repr(own), own | {"count": 0})["count"] += 1
    return list(shown.values())


def plan_lengths(arms: Arms) -> Iterator[Plot]:
    """Plot, for each arm, the share of the sampled plans that have each length, step by step."""
    for arm, runs in arms.items():
        counts: dict[int, Counter[int]] = defaultdict(Counter)
        for rollout in (rollout for run in runs for rollout in run.rollouts):
            counts[rollout["step"]][min(len(rollout["plan"]), len(_LENGTHS) - 1)] += 1
        series = []
        for length, (name, ink) in enumerate(zip(_LENGTHS, _LENGTH_COLOURS, strict=True)):
            tips = [f"step {step}, {name}: {own[length]} of {own.total()} plans" for step, own in counts.items()]
            shares = [100 * own[length] / own.total() for own in counts.values()]
            series.append(Series(name, ink, [trace(list(counts), shares, tips, type="bar", marker={"color": ink})]))
        if counts:
            title = "Sampled plans by length, %" + (f", {arm}" if len(arms) > 1 else "")
            yield Plot(title, series, {"barmode": "stack", "xaxis": axis("step")})


def wording_tables(arms: Arms) -> Iterator[Table]:
    """Yield, for each arm, the wordings of a step that rose and fell most between RL's first third and its last."""
    for arm, runs in arms.items():
        rollouts = [rollout for run in runs for rollout in run.rollouts]
        if len(steps := sorted({rollout["step"] for rollout in rollouts})) < 2:
            continue
        third = max(1, len(steps) // 3)
        early, late = (_rates([r for r in rollouts if r["step"] in own]) for own in (steps[:third], steps[-third:]))
        changes = {text: late[text] - early[text] for text in sorted(early.keys() | late.keys())}
        order = sorted(filter(changes.__getitem__, changes), key=changes.__getitem__, reverse=True)
        listed = dict.fromkeys(order[:_WORDINGS] + order[-_WORDINGS:])
        if rows := [(text, f"{early[text]:.1f}", f"{late[text]:.1f}") for text in listed]:
            title = "The steps that rose and fell most" + (f", {arm}" if len(arms) > 1 else "")
            note = "Each step of RL draws other questions, so a small change may be theirs."
            yield Table(title, ("step wording", "early", "late"), list(rows), note)


def _rates(rollouts: Sequence[Rollout]) -> dict[str, float]:
    counts = Counter(_NUMBER.sub("…", NAME.sub("…", re.sub(r"#\d+", "#", s))) for r in rollouts for s in r["plan"])
    return defaultdict(float, {text: 100 * count / len(rollouts) for text, count in counts.items()})
