"""Turns each group's rewards into advantages."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat

from apex.core.errors import require
from apex.rl.records import Advantages, Group, Rollout

Baseline = Literal["mean", "leave_one_out"]
AdvantageFunction = Callable[[Sequence[Rollout]], Advantages]
"""Takes the rollouts of one question, and returns their advantages."""
SPREAD_EPSILON = 1e-4
"""It is added to a standard deviation before that divides."""
_TIE = 1e-9
"""Rewards whose spread is below this share of their size differ by rounding alone."""


def with_advantages(rollouts: Sequence[Rollout], group_size: int, advantage: AdvantageFunction) -> list[Group]:
    """Cut the rollouts into their questions' groups, and give each the advantages that the function returns."""
    groups = (rollouts[start : start + group_size] for start in range(0, len(rollouts), group_size))
    return [Group(group, _checked(advantage(group), group)) for group in groups]


def _checked(given: Advantages, group: Sequence[Rollout]) -> Advantages:
    """Return a group's advantages as plain finite numbers."""
    arrays = [np.asarray(advantage, dtype=np.float64) for advantage in given] if np.iterable(given) else []
    tokens = [sum(len(turn.ids) for turn in rollout.episode.turns) for rollout in group]
    require(
        len(arrays) == len(group)
        and all(a.shape in ((), (n,)) and np.isfinite(a).all() for a, n in zip(arrays, tokens, strict=True)),
        "rl.advantage must give each rollout one finite number, or one for each of its sampled tokens",
    )
    return [array.tolist() for array in arrays]


def reads_steps(advantage: AdvantageFunction) -> bool:
    """Whether a function may read its rollouts' single steps. The built-in one does so only for step credit."""
    is_built_in = getattr(advantage, "func", advantage) is group_advantages
    return not is_built_in or bool(getattr(advantage, "keywords", {}).get("step_credit"))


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
    step_credit *= root_mean_square(plans) / root_mean_square([gap for gaps in steps for gap in gaps])
    return [
        [plan + (0.0 if step is None else step_credit * gaps[step]) for step in rollout.token_steps()]
        for rollout, plan, gaps in zip(group, plans, steps, strict=True)
    ]


def batch_scale(groups: Sequence[Group]) -> float:
    """Return the root mean square of the advantages in the groups that are not tied, or 1 if all are."""
    sizes = [root_mean_square(advantage) for group in groups if not group.is_tied for advantage in group.advantages]
    return root_mean_square(sizes) if sizes else 1.0


def root_mean_square(values: float | Sequence[float]) -> float:
    """Return the root mean square of the values, or the size of a single one."""
    return float(np.sqrt(np.mean(np.square(values))))


def _step_advantages(group: Sequence[Rollout]) -> list[list[float]]:
    weights = group[0].weights
    return step_gaps(
        [[sum(weights[name] * value for name, value in step.items()) for step in r.step_rewards()] for r in group]
    )


def step_gaps(plans: Sequence[Sequence[float]]) -> list[list[float]]:
    """Return what each step of a group's plans earned, less the mean of the group's steps at the same position."""
    positions = range(max(map(len, plans)))
    gaps = [iter(centred([plan[at] for plan in plans if at < len(plan)], scale=False)) for at in positions]
    return [[next(gaps[at]) for at in range(len(plan))] for plan in plans]


def centred(rewards: Sequence[float], scale: bool = True, baseline: Baseline = "mean") -> list[float]:
    """Return each reward less the baseline and, with `scale`, in standard deviations. Equal rewards give exactly 0."""
    values = np.asarray(rewards, dtype=np.float64)
    if not np.isfinite(values).all():
        raise FloatingPointError("a reward is not finite")
    spread = values.std(ddof=min(1, len(values) - 1))
    gaps = values - values.mean()
    if baseline == "leave_one_out":
        gaps *= len(values) / max(len(values) - 1, 1)
    if spread <= _TIE * np.abs(values).max():
        return [0.0] * len(values)
    return [float(gap) for gap in gaps / (spread + SPREAD_EPSILON if scale else 1)]
