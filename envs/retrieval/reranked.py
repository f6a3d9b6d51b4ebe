"""Reranking with a cross-encoder."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from apex.core import Corpus, Hit, Retriever
from apex.core.errors import require
from apex.core.protocols import run_check

if TYPE_CHECKING:
    from apex.models import CrossEncoder


class Reranked:
    """A `Retriever` that reorders the top `depth` passages of `first` by a cross-encoder's scores."""

    def __init__(self, first: Retriever, reranker: "CrossEncoder", depth: int = 8, title_bonus: float = 0.0) -> None:
        """A passage whose title the query names gets `title_bonus` added to its score.

        A cross-encoder often prefers the page of a relative or a namesake, which repeats the query's other words too.
        """
        require(depth > 0, "depth must be above 0")
        self._first, self._reranker, self._depth, self._title_bonus = first, reranker, depth, title_bonus
        self.own_passages = getattr(first, "own_passages", False)

    def check(self) -> None:
        run_check(self._first)

    def build(self, corpus: Corpus, folder: Path) -> None:
        self._first.build(corpus, folder)

    def open(self, corpus: Corpus, folder: Path) -> None:
        self._first.open(corpus, folder)

    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        candidates = self._first.search(queries, max(k, self._depth))
        pairs = [(query, hit.passage) for query, hits in zip(queries, candidates, strict=True) for hit in hits]
        scores = iter(self._reranker.score([query for query, _ in pairs], [f"{p.title}. {p.text}" for _, p in pairs]))
        rescored = [
            [Hit(hit.passage, next(scores) + self._title_bonus * _names(query, hit.passage.title)) for hit in hits]
            for query, hits in zip(queries, candidates, strict=True)
        ]
        return [sorted(hits, key=lambda hit: -hit.score)[:k] for hits in rescored]


def _names(query: str, title: str) -> bool:
    """Whether the query has the title's words in a row, leaving aside a qualifier such as "(film)".

    Articles count, unlike in `mentions`: "The Saddle Hawk" does not name "The Hawk".
    """
    asked, name = (" ".join(re.findall(r"\w+", text.casefold())) for text in (query, title.partition(" (")[0]))
    return bool(name) and f" {name} " in f" {asked} "
