"""A bounded store of results."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Memo(Generic[K, V]):
    """Keeps the `capacity` most recently used results."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: OrderedDict[K, V] = OrderedDict()

    def get(self, key: K) -> V | None:
        if key in self._values:
            self._values.move_to_end(key)
        return self._values.get(key)

    def update(self, items: Iterable[tuple[K, V]]) -> None:
        self._values.update(items)
        while len(self._values) > self._capacity:
            self._values.popitem(last=False)

    def items(self) -> list[tuple[K, V]]:
        """Least recently used first."""
        return list(self._values.items())

    def fetch(self, keys: Sequence[K], compute: Callable[[list[K]], Iterable[V]]) -> list[V]:
        """A value per key. The distinct keys that are not held go to `compute` in one batch."""
        found = {key: value for key in dict.fromkeys(keys) if (value := self.get(key)) is not None}
        if missing := [key for key in dict.fromkeys(keys) if key not in found]:
            fresh = dict(zip(missing, compute(missing), strict=True))
            self.update(fresh.items())
            found |= fresh
        return [found[key] for key in keys]
