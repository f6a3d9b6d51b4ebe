"""From rewards to advantages."""

from collections.abc import Sequence

import numpy as np

_TIE = 1e-9


def group_advantages(rewards: Sequence[float], group_size: int, scale: bool = True) -> list[float]:
    """Each reward less its group's mean and, with `scale`, in standard deviations. A group that ties gets exactly 0.

    Groups are consecutive runs of `group_size`, so questions with equal ids never share one.
    """
    groups = np.asarray(rewards, dtype=np.float64).reshape(-1, group_size)
    if not np.isfinite(groups).all():
        raise FloatingPointError("a reward is not finite")
    spread = groups.std(axis=1, ddof=min(1, group_size - 1), keepdims=True)
    scaled = (groups - groups.mean(axis=1, keepdims=True)) / (spread + 1e-4 if scale else 1.0)
    return [float(value) for value in np.where(spread > _TIE, scaled, 0.0).ravel()]
