"""An LRU cache that is filled a batch at a time."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from cachetools import LRUCache

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class BatchCache(LRUCache[K, V]):
    """A cache that keeps the `maxsize` most recently used results. With a size of 0 it keeps none."""

    def __setitem__(self, key: K, value: V) -> None:
        if self.maxsize:
            super().__setitem__(key, value)

    def fetch(self, keys: Sequence[K], compute: Callable[[list[K]], Iterable[V]]) -> list[V]:
        """Return a value for each key. The distinct keys that are not held go to `compute` in one batch."""
        found = {key: self[key] for key in dict.fromkeys(keys) if key in self}
        if missing := [key for key in dict.fromkeys(keys) if key not in found]:
            fresh = dict(zip(missing, compute(missing), strict=True))
            self.update(fresh)
            found |= fresh
        return [found[key] for key in keys]

    def by_recency(self) -> list[tuple[K, V]]:
        """Return the items, least recently used first. A cache that is updated with them forgets in the same order."""
        items = [self.popitem() for _ in range(len(self))]  # cachetools shows its order in no other way.
        self.update(items)
        return items
