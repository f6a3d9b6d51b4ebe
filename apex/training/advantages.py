"""From rewards to advantages."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from apex.core import Score

Baseline = Literal["mean", "leave_one_out"]
_TIE = 1e-9


def group_advantages(
    rewards: Sequence[float], group_size: int, scale: bool = True, baseline: Baseline = "mean"
) -> list[float]:
    """Each reward less its group's baseline and, with `scale`, in standard deviations. A tied group gets exactly 0.

    Groups are consecutive runs of `group_size`, so questions with equal ids never share one.
    """
    groups = np.asarray(rewards, dtype=np.float64).reshape(-1, group_size)
    if not np.isfinite(groups).all():
        raise FloatingPointError("a reward is not finite")
    spread = groups.std(axis=1, ddof=min(1, group_size - 1), keepdims=True)
    centred = groups - groups.mean(axis=1, keepdims=True)
    if baseline == "leave_one_out":
        centred *= group_size / max(group_size - 1, 1)
    return [float(value) for value in np.where(spread > _TIE, centred / (spread + 1e-4 if scale else 1), 0.0).ravel()]


def mix_normalized(scores: Sequence[Score], weights: Mapping[str, float], group_size: int) -> list[float]:
    """The weighted sum of the terms, each first put in its own standard deviations within the group.

    A term's weight is then its say, however small or large its differences are.
    """
    columns = [group_advantages([s.terms[name] or 0.0 for s in scores], group_size) for name in weights]
    return [float(total) for total in np.array(list(weights.values())) @ np.array(columns)]
