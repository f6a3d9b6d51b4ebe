"""Bootstrap intervals that resample groups of questions."""

from collections.abc import Sequence

import numpy as np


def mean_interval(values: Sequence[float], groups: Sequence[Sequence[int]]) -> list[float] | None:
    """Return the 95% percentile interval of the mean, or None for a single group, which says nothing about spread."""
    if len(groups) < 2:
        return None
    from scipy.stats import bootstrap  # It takes half a second to import, and `apex ask` has no use for it.

    sums, sizes = [sum(values[i] for i in group) for group in groups], [len(group) for group in groups]
    interval = bootstrap(
        (sums, sizes),
        lambda total, size, axis: total.sum(axis) / size.sum(axis),
        paired=True,
        n_resamples=4000,
        batch=200,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return [float(interval.low), float(interval.high)]
