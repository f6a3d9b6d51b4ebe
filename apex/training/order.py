"""The order of training data, as a function of the seed and the step alone."""

from functools import lru_cache

import numpy as np

from apex.core.hashing import derive_seed


def batch_positions(count: int, batch_size: int, step: int, seed: int) -> list[int]:
    """Batch `step`, counted from 1, of an endless run of shuffled epochs. No item is dropped at an epoch's end."""
    places = range((step - 1) * batch_size, step * batch_size)
    return [_epoch(count, place // count, seed)[place % count] for place in places]


@lru_cache(maxsize=4)
def _epoch(count: int, epoch: int, seed: int) -> list[int]:
    return [int(position) for position in np.random.default_rng(derive_seed(seed, "order", epoch)).permutation(count)]
