"""Works a group's advantages out again from its stored rewards, line by line, so that a reader can follow them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from apex.analysis.finished_run import Algorithm
from apex.analysis.trouble import Line
from apex.rl.advantages import SPREAD_EPSILON, centred, root_mean_square, step_gaps

Rollout = Mapping[str, Any]


@dataclass
class Working:
    """The way from one rollout's reward to its advantage."""

    advantage: float
    """The whole plan's advantage, without any credit for single steps."""
    lines: list[tuple[str, float]] = field(default_factory=list)
    """Each operation in words, with its number."""
    steps: list[tuple[int, str, float]] = field(default_factory=list)
    """Each step's number, what it earned in words, and the mean advantage of its tokens."""


def work_out(group: Sequence[Rollout], metrics: Line, algorithm: Algorithm | None) -> tuple[list[Working], str]:
    """Return each rollout's working, and a note on the group. `metrics` are those of the group's step.

    Where the working would not end at the advantages that RL stored, those are given alone, and the note says so.
    """
    stored = [fmean(np.ravel(rollout["advantage"]).tolist() or [0.0]) for rollout in group]
    if not any(np.any(rollout["advantage"]) for rollout in group):
        return [Working(0.0) for _ in group], "The group is tied, and taught nothing."
    scale = metrics.get("advantage_scale", 1.0)
    if algorithm and not algorithm.custom_advantage:
        workings = _of_plans(group, metrics, algorithm)
        if any(isinstance(rollout["advantage"], list) for rollout in group):
            return workings, _add_steps(workings, group, metrics, algorithm.step_credit)
        if np.allclose([working.advantage for working in workings], stored, atol=1e-3):
            return workings, ""
    workings = [Working(mean, steps=_stored_steps(rollout)) for mean, rollout in zip(stored, group, strict=True)]
    if not (algorithm and algorithm.custom_advantage):
        return workings, "These are the advantages that RL stored. The run's settings do not account for them."
    scaled = f", and were then divided by the batch's scale of {scale:.3f}" if "advantage_scale" in metrics else ""
    return workings, (
        f"These advantages come from {algorithm.custom_advantage}{scaled}. That function can read all of an episode, "
        "and the report does not run it. Where tokens differ, their mean is shown."
    )


def _of_plans(group: Sequence[Rollout], metrics: Line, algorithm: Algorithm) -> list[Working]:
    rewards = np.array([rollout["reward"] for rollout in group], dtype=np.float64)
    lines: list[list[tuple[str, float]]] = [[] for _ in group]
    if algorithm.normalize_terms:
        rewards = np.zeros(len(group))
        for term in group[0]["terms"]:
            values, weight = [rollout["terms"][term] or 0.0 for rollout in group], metrics[f"weight/{term}"]
            parts = weight * np.array(centred(values))
            rewards += parts
            mean, spread = fmean(values), _spread(values)
            exact = f".{max(3, 2 - math.floor(math.log10(spread)))}f"  # A small divisor magnifies what is rounded off.
            for value, part, shown in zip(values, parts, lines, strict=True) if parts.any() else ():
                shown.append((f"{term}: ({value:{exact}} − {mean:{exact}}) ÷ {spread:{exact}} × {weight:#.3g}", part))
        for total, shown in zip(rewards, lines, strict=True):
            shown.append(("sum of the standardised terms, in place of the reward", total))
    for reward, shown in zip(rewards, lines, strict=True):
        if algorithm.baseline == "mean":
            shown.append(("− the group's mean", rewards.mean()))
        else:
            shown.append(("− the mean of the others", (rewards.sum() - reward) / (len(group) - 1)))
        if algorithm.scale_advantages:
            shown.append(("÷ the group's standard deviation", _spread(rewards.tolist())))
        if "advantage_scale" in metrics:
            shown.append(("÷ the batch's scale", metrics["advantage_scale"]))
    advantages = centred(rewards.tolist(), algorithm.scale_advantages, algorithm.baseline)
    scale = metrics.get("advantage_scale", 1.0)
    return [Working(advantage / scale, shown) for advantage, shown in zip(advantages, lines, strict=True)]


def _add_steps(workings: Sequence[Working], group: Sequence[Rollout], metrics: Line, credit: float) -> str:
    """Give each working the credit of its steps, and return the note that explains it."""
    if any("step_rewards" not in rollout for rollout in group):
        return (
            "Step credit also enters: a step's tokens get more or less than the plan, by what the step earned. This "
            "run did not store that, so only the range over the tokens is shown."
        )
    earned = [
        [sum(metrics[f"weight/{term}"] * value for term, value in step.items()) for step in rollout["step_rewards"]]
        for rollout in group
    ]
    gaps = step_gaps(earned)
    of_plans = root_mean_square([working.advantage for working in workings])
    of_steps = root_mean_square([gap for plan in gaps for gap in plan])
    for working, rollout, totals, plan in zip(workings, group, earned, gaps, strict=True):
        for number, terms, advantage in _stored_steps(rollout):
            total, gap = totals[number - 1], plan[number - 1]
            words = f"earned {total:.4f} ({terms or 'no term'}), where the group's mean is {total - gap:.4f}"
            working.steps.append((number, words, advantage))
    return (
        "A step earns its terms times their weights. "
        f"Its tokens get the plan's advantage plus {credit * of_plans / of_steps:.3f} times what the step earned "
        f"above the group's mean at its position. That factor is the step credit, {credit:g}, times the root mean "
        f"square of the plans' advantages, {of_plans:.3f}, over that of the steps' gaps, {of_steps:.3f}."
    )


def _stored_steps(rollout: Rollout) -> list[tuple[int, str, float]]:
    """Return the number, the terms' values and the mean advantage of each step that some token writes."""
    steps = []
    for position, terms in enumerate(rollout.get("step_rewards", ())):
        by_token = zip(rollout["advantage"], rollout["token_steps"], strict=True)
        if advantages := [advantage for advantage, step in by_token if step == position]:
            values = ", ".join(f"{term} {value:.3f}" for term, value in terms.items())
            steps.append((position + 1, values, fmean(advantages)))
    return steps


def _spread(values: Sequence[float]) -> float:
    return float(np.std(values, ddof=1)) + SPREAD_EPSILON
