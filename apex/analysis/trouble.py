"""Reads RL's metrics for the usual ways in which it fails, and says in words what is wrong and what to try."""

from collections.abc import Mapping, Sequence
from math import sqrt
from statistics import fmean, variance
from typing import Any

Line = Mapping[str, Any]
"""One step's metrics."""
_WINDOW, _MOST_CHECKS = 5, 200
_LEAST_VALID, _LEAST_ENTROPY_KEPT = 0.8, 1 / 3
MOST_TIED = 0.8
"""Above this share of tied groups, RL is in trouble."""


def reward_terms(line: Line) -> list[str]:
    """Return the names of the reward's terms."""
    return [key.removeprefix("weight/") for key in line if key.startswith("weight/")]


def scored_share(line: Line, term: str) -> float:
    """Return the share of the step's questions that had the labels for a term."""
    return float(1 - line.get(f"left_out/{term}", 0) / line["groups"]) if line.get("groups") else 1.0


def contributions(line: Line) -> dict[str, float]:
    """Return what each term adds to the step's mean reward."""
    return {
        term: line[f"weight/{term}"] * (line.get(f"reward/{term}") or 0) * scored_share(line, term)
        for term in reward_terms(line)
    }


def fixed_rewards(steps: Sequence[Line]) -> list[float]:
    """Return each step's reward at the first step's weights, as if each term always scored its usual share.

    Otherwise it would rise and fall with the number of questions that happen to have a gold plan.
    """
    totals = [0.0] * len(steps)
    for term in reward_terms(steps[0]) if steps else ():
        values = [line.get(f"reward/{term}") for line in steps]
        usual = fmean([value for value in values if value is not None] or [0])
        weight = steps[0][f"weight/{term}"] * fmean(scored_share(line, term) for line in steps)
        totals = [total + weight * (usual if v is None else v) for total, v in zip(totals, values, strict=True)]
    return totals


def troubles(lines: Sequence[Line]) -> dict[str, str]:
    """Return a message for each kind of trouble that a stage's metrics show, from the step at which it first shows."""
    found: dict[str, str] = {}
    for end in sorted({*range(1, len(lines), 1 + len(lines) // _MOST_CHECKS), len(lines)}):
        found = present_troubles(lines[:end]) | found
    return found


def present_troubles(lines: Sequence[Line]) -> dict[str, str]:
    """Return a message for each kind of trouble that shows at the last of a stage's steps so far."""
    steps = [line for line in lines if "tied_groups" in line]
    if len(steps) < _WINDOW:
        return {}
    first, last, found = steps[:_WINDOW], steps[-_WINDOW:], {}
    when = f"In steps {last[0]['step']} to {last[-1]['step']}"
    if (tied := _mean(last, "tied_groups")) > MOST_TIED:
        found["tied"] = (
            f"{when}, {tied:.0%} of the groups were tied, so they taught nothing. Raise rl.temperature or rl.samples, "
            "or set rl.max_draws=2."
        )
    if (valid := _mean(last, "format_rate")) < _LEAST_VALID:
        found["invalid"] = (
            f"{when}, {1 - valid:.0%} of the plans were invalid. If they are cut off, raise max_new_tokens; otherwise "
            "lower the learning rate or rl.temperature, or train the warm start for longer."
        )
    before, now = _mean(first, "entropy"), _mean(last, "entropy")
    if len(steps) >= 2 * _WINDOW and now < _LEAST_ENTROPY_KEPT * before:
        found["entropy"] = (
            f"{when}, the entropy per token had fallen from {before:.2g} to {now:.2g}, so the planner is ceasing to "
            "explore. Lower the learning rate, or raise rl.min_entropy."
        )
    return found | (_hollow_gain(steps) if len(steps) >= 2 * _WINDOW else {})


def _hollow_gain(steps: Sequence[Line]) -> dict[str, str]:
    """Find a reward, at fixed weights, that has risen well beyond noise while its answer term has not risen."""
    answers = [line["reward/answer"] for line in steps if line.get("reward/answer") is not None]
    if len(answers) < 2 * _WINDOW:
        return {}
    (early, late, noise), (before, now, answer_noise) = _halves(fixed_rewards(steps)), _halves(answers)
    if late - early <= 3 * noise or now - before > answer_noise:
        return {}
    return {
        "hollow": f"By step {steps[-1]['step']}, the reward had risen from {early:.2f} to {late:.2f}, while its answer "
        f"term went from {before:.2f} to {now:.2f}. The planner may be gaming another term: read its rollouts, and "
        "run `apex audit`."
    }


def _halves(values: Sequence[float]) -> tuple[float, float, float]:
    """Return the mean of the first half, that of the second, and the standard error of their difference."""
    first, second = values[: len(values) // 2], values[len(values) // 2 :]
    return fmean(first), fmean(second), sqrt(variance(first) / len(first) + variance(second) / len(second))


def _mean(lines: Sequence[Line], key: str) -> float:
    return fmean([line[key] for line in lines if line.get(key) is not None] or [float("nan")])
