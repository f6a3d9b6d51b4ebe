"""The data behind the report's browser of training rollouts, and a summary of how the plans changed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from statistics import fmean
from typing import Any

from apex.analysis.finished_run import Arms, FinishedRun
from apex.analysis.report.advantages import Rollout, work_out
from apex.analysis.report.figure import Plot, Series, axis, trace
from apex.analysis.tables import Table
from apex.analysis.trouble import Line, reward_terms
from apex.core.names import NAME

_LENGTHS = ("invalid", "1 step", "2 steps", "3 steps", "4 or more")
_LENGTH_COLOURS = ("#b4382a", "#c6dbef", "#82b4db", "#3f83c0", "#12457f")
_NUMBER = re.compile(r"(?<![#\d])\d+")
_WORDINGS = 4
"""How many of the wordings that rose most are listed, and how many of those that fell most."""


def browser_data(runs: Mapping[str, FinishedRun]) -> list[dict[str, Any]]:
    """Return each run's groups, and the weights at each of its steps. A step that is still under way is left out."""
    found = []
    for name, run in runs.items():
        metrics = {line["step"]: line for line in run.rl_steps}
        groups = [
            _group(group, metrics[group[0]["step"]], run) for group in _groups(run) if group[0]["step"] in metrics
        ]
        steps = {group["step"] for group in groups}
        weights = {s: {term: metrics[s][f"weight/{term}"] for term in reward_terms(metrics[s])} for s in sorted(steps)}
        found += [{"name": name, "groups": groups, "weights": weights}] if groups else []
    return found


def _groups(run: FinishedRun) -> Iterator[Sequence[Rollout]]:
    """Yield the run's groups. A step may have drawn one question twice in a row."""
    for _, same in groupby(run.rollouts, key=lambda rollout: (rollout["step"], rollout["id"], rollout["question"])):
        rollouts = list(same)
        size = run.algorithm.samples if run.algorithm else len(rollouts)
        yield from (rollouts[start : start + size] for start in range(0, len(rollouts), size))


def _group(group: Sequence[Rollout], metrics: Line, run: FinishedRun) -> dict[str, Any]:
    """Return a group with its gold labels, where the run stored them. It lists equal rollouts once."""
    workings, note = work_out(group, metrics, run.algorithm)
    plans: dict[str, dict[str, Any]] = {}
    for rollout, working in sorted(zip(group, workings, strict=True), key=lambda pair: -pair[0]["reward"]):
        by_token = rollout["advantage"] if isinstance(rollout["advantage"], list) else [rollout["advantage"]]
        plan = {key: rollout[key] for key in ("plan", "invalid_plan", "answer") if key in rollout} | {
            "answers": [None if step.get("failed") else step["answer"] for step in rollout["steps"]],
            "found": [[p["title"] for r in step["rounds"] for p in r["passages"]] for step in rollout["steps"]],
            "terms": {term: None if value is None else _short(value) for term, value in rollout["terms"].items()},
            "reward": _short(rollout["reward"]),
            "advantage": _short(working.advantage),
            "range": [_short(bound(by_token or [0])) for bound in (min, max)],
            "working": [(words, _short(value)) for words, value in working.lines],
            "credit": [(number, words, _short(value)) for number, words, value in working.steps],
        }
        plans.setdefault(repr(plan), plan | {"count": 0})["count"] += 1
    head = {key: group[0][key] for key in ("step", "id", "question", "gold", "gold_plan") if key in group[0]}
    mean = _short(fmean(rollout["reward"] for rollout in group))
    return head | {"size": len(group), "mean": mean, "note": note, "plans": list(plans.values())}


def _short(value: float) -> float:
    """Round to seven significant digits, which is enough for a reader's sums and keeps the page small."""
    return float(f"{value:.7g}")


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
