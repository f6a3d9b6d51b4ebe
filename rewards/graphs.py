"""Comparing two plans' dependency graphs. Searches are exact up to a fixed number of tries, so they always end.

The bound is a count and not a clock, so the result is the same on any machine.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Graph = tuple[tuple[int, ...], ...]
"""A dependency graph, as `Plan.parents` gives it."""
Pairs = tuple[tuple[int, int], ...]

MAX_TRIES = 100_000


@lru_cache(maxsize=4096)
def edit_distance(a: Graph, b: Graph) -> int:
    """Return the fewest step and edge insertions and deletions from `a` to `b`, or an upper bound if tries run out."""
    a, b = sorted((a, b), key=len)

    def gain(pairs: Pairs, i: int, j: int) -> float:
        """Return the edits saved by keeping this step, and its edges to the steps already kept."""
        return 2.0 + 2 * sum(p in a[i] and q in b[j] for p, q in pairs)

    saved, _ = _best_pairing(len(a), len(b), gain, [2.0 + 2 * len(parents) for parents in a])
    return len(a) + len(b) + sum(map(len, a + b)) - round(saved)


def common_subgraph(a: Graph, b: Graph, similarity: NDArray[np.float32]) -> Pairs:
    """Return the pairs of steps in a largest common induced subgraph. `similarity`, in [-1, 1], settles ties."""
    step_worth, table = 2.0 * len(a) + 1, similarity.tolist()

    def gain(pairs: Pairs, i: int, j: int) -> float | None:
        agrees = all((p in a[i]) == (q in b[j]) and j not in b[q] for p, q in pairs)
        return step_worth + table[i][j] if agrees else None

    return _best_pairing(len(a), len(b), gain, [step_worth + max(row) for row in table])[1]


def _best_pairing(
    rows: int, columns: int, gain: Callable[[Pairs, int, int], float | None], ceilings: list[float]
) -> tuple[float, Pairs]:
    """Find the best one-to-one pairing by branch and bound. Pairing row i gains at most `ceilings[i]`."""
    best: tuple[float, Pairs] = (0.0, ())
    stack: list[tuple[int, float, Pairs]] = [(0, 0.0, ())]
    tries = 0
    while stack and tries < MAX_TRIES:
        row, total, pairs = stack.pop()
        if total > best[0]:
            best = (total, pairs)
        if row == rows or total + sum(sorted(ceilings[row:], reverse=True)[: columns - len(pairs)]) <= best[0]:
            continue
        tries += columns
        taken = {column for _, column in pairs}
        options = [(g, -j) for j in range(columns) if j not in taken and (g := gain(pairs, row, j)) is not None]
        stack.append((row + 1, total, pairs))
        stack.extend((row + 1, total + g, (*pairs, (row, -j))) for g, j in sorted(options))
    return best
