"""The order of training data, as a function of the seed and the step alone."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from apex.core.hashing import derive_seed


class EpochSampler:
    """A sampler of batches from an endless run of shuffled epochs. No item is dropped at an epoch's end."""

    def __init__(
        self, count: int, seed: int, groups: Sequence[Sequence[int]] | None = None, weights: Sequence[float] = ()
    ) -> None:
        """With `groups` of positions, an epoch draws the square root of each one's size, and not all of it.

        With unequal `weights`, an epoch keeps its length, and holds each item in proportion to its weight.
        """
        self._weights = np.array(weights) if len(set(weights)) > 1 else None
        self._count, self._seed, self._groups = count, seed, groups
        self._epoch = lru_cache(maxsize=4)(self._draw)
        self._length = len(self._epoch(0))

    def batch(self, step: int, size: int) -> list[int]:
        """Return the positions of the items in batch `step`, counted from 1."""
        places = (divmod(place, self._length) for place in range((step - 1) * size, step * size))
        return [self._epoch(epoch)[position] for epoch, position in places]

    def _draw(self, epoch: int) -> list[int]:
        random = np.random.default_rng(derive_seed(self._seed, "order", epoch))
        drawn: Sequence[int] = range(self._count)
        if self._groups:
            drawn = [i for group in self._groups for i in random.permutation(group)[: math.ceil(len(group) ** 0.5)]]
        if self._weights is not None:
            pool = random.permutation(drawn)
            pool = pool[self._weights[pool].argsort(kind="stable")]  # Each weight's items then get their share exactly.
            ends = self._weights[pool].cumsum()
            drawn = pool[ends.searchsorted((np.arange(len(pool)) + random.random()) / len(pool) * ends[-1])].tolist()
        return [int(drawn[i]) for i in random.permutation(len(drawn))]
