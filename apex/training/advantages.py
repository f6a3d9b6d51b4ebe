"""Turns a group's rewards into advantages: the record that an advantage function reads, and the built-in function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat

from apex.core import Episode, Example, Score

Baseline = Literal["mean", "leave_one_out"]
_TIE = 1e-9
"""Rewards whose spread is below this share of their size differ by rounding alone."""


@dataclass(frozen=True)
class Rollout:
    """One sampled episode, with its reward."""

    example: Example
    episode: Episode
    score: Score
    """`score.total` is the reward, and `score.terms` has each term's unweighted value."""
    weights: Mapping[str, float]
    """Each term's weight at this step of training."""
    step_rewards: Callable[[], list[dict[str, float]]] = field(repr=False)
    """Gives, for each step of the plan, the values of the terms that judge single steps."""
    token_steps: Callable[[], list[int | None]] = field(repr=False)
    """Gives, for each sampled token, the position of the step that it writes, or None if it writes no step."""


Advantages = Sequence[float | Sequence[float]]
"""For each rollout, either one advantage, or one for each of its sampled tokens."""
AdvantageFunction = Callable[[Sequence[Rollout]], Advantages]
"""Takes the rollouts of one question, and returns their advantages."""


def group_advantages(
    group: Sequence[Rollout],
    baseline: Baseline = "mean",
    scale_advantages: bool = True,
    normalize_terms: bool = False,
    step_credit: NonNegativeFloat = 0.0,
) -> Advantages:
    """Return each rollout's reward relative to its group's baseline, as GRPO does.

    With `normalize_terms`, each term is first standardised within the group, so that only its weight sets its
    influence. With `step_credit`, the tokens of each step also get that many times the step's own advantage, which is
    first given the same root mean square as the plans' advantages.
    """
    rewards = [rollout.score.total for rollout in group]
    if normalize_terms:
        weights = group[0].weights
        columns = [centred([rollout.score.terms[name] or 0.0 for rollout in group]) for name in weights]
        rewards = list(np.array(list(weights.values())) @ np.array(columns))
    plans = centred(rewards, scale_advantages, baseline)
    if not step_credit or not any(plans) or not any(map(any, steps := _step_advantages(group))):
        return plans
    step_credit *= _root_mean_square(plans) / _root_mean_square([gap for own in steps for gap in own])
    return [
        [plan + (0.0 if step is None else step_credit * own[step]) for step in rollout.token_steps()]
        for rollout, plan, own in zip(group, plans, steps, strict=True)
    ]


def batch_scale(groups: Sequence[Advantages]) -> float:
    """Return the root mean square of the advantages in the groups that are not tied, or 1 if all are."""
    sizes = [_root_mean_square(own) for group in groups if any(map(np.any, group)) for own in group]
    return _root_mean_square(sizes) if sizes else 1.0


def _root_mean_square(values: float | Sequence[float]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _step_advantages(group: Sequence[Rollout]) -> list[list[float]]:
    """Return what each step earned, less the mean of the group's steps at the same position."""
    weights = group[0].weights
    earned = [[sum(weights[name] * value for name, value in step.items()) for step in r.step_rewards()] for r in group]
    positions = range(max(map(len, earned)))
    gaps = [iter(centred([own[at] for own in earned if at < len(own)], scale=False)) for at in positions]
    return [[next(gaps[at]) for at in range(len(own))] for own in earned]


def centred(rewards: Sequence[float], scale: bool = True, baseline: Baseline = "mean") -> list[float]:
    """Return each reward less the baseline and, with `scale`, in standard deviations. Equal rewards give exactly 0."""
    values = np.asarray(rewards, dtype=np.float64)
    if not np.isfinite(values).all():
        raise FloatingPointError("a reward is not finite")
    spread, gaps = values.std(ddof=min(1, len(values) - 1)), values - values.mean()
    if baseline == "leave_one_out":
        gaps *= len(values) / max(len(values) - 1, 1)
    if spread <= _TIE * np.abs(values).max():
        return [0.0] * len(values)
    return [float(gap) for gap in gaps / (spread + 1e-4 if scale else 1)]
