"""The passages that a retriever searches, and the keys by which they are looked up."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Protocol, runtime_checkable

from apex.core.data import Passage, Passages

KEYS: dict[str, Callable[[Passage], str]] = {
    "id": lambda passage: passage.id,
    "text": lambda passage: " ".join(passage.text.split()),
    "title": lambda passage: " ".join(passage.title.split()).casefold(),
}
"""The keys by which a passage can be looked up, each with the function that computes it."""


@runtime_checkable
class Corpus(Protocol):
    """Passages that can be read by position, and looked up without a pass over all of them."""

    fingerprint: str
    """A hash of the passages, by which an index knows its corpus."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Passage]: ...

    def __getitem__(self, position: int) -> Passage: ...

    def sharing(self, key: str, passage: Passage) -> list[Passage]:
        """Return the passages that have the same `id`, `text` or `title` as this one."""


class ExtendedPassages:
    """A collection that yields `passages`, and then those of `more` that have a new title or text."""

    def __init__(self, passages: Passages, more: Iterable[Passage]) -> None:
        self._passages, self._more = passages, {_content(passage): passage for passage in more}
        for passage in passages if self._more else ():
            self._more.pop(_content(passage), None)

    def __len__(self) -> int:
        return len(self._passages) + len(self._more)

    def __iter__(self) -> Iterator[Passage]:
        return chain(self._passages, self._more.values())


def _content(passage: Passage) -> tuple[str, str]:
    return KEYS["title"](passage), KEYS["text"](passage)
