"""Simulated retrieval failures."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

from apex.core import Corpus, Hit, Retriever
from apex.core.errors import require
from apex.core.hashing import derive_seed
from apex.core.protocols import run_check


class Unreliable:
    """A `Retriever` that returns random passages for a share of the searches of `first`.

    The query's text decides, so every run and worker meets the same failures, and a reworded query has a new chance.
    """

    def __init__(self, first: Retriever, failures: float, seed: int = 0) -> None:
        require(0 <= failures <= 1, "failures is a share; give one from 0 to 1")
        require(not getattr(first, "own_passages", False), "first must search the run's own corpus; use bm25 or dense")
        self._first, self._failures, self._seed = first, failures, seed

    def check(self) -> None:
        run_check(self._first)

    def build(self, corpus: Corpus, folder: Path) -> None:
        self._first.build(corpus, folder)

    def open(self, corpus: Corpus, folder: Path) -> None:
        self._first.open(corpus, folder)
        self._corpus = corpus

    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        found, size = self._first.search(queries, k), len(self._corpus)
        for i, query in enumerate(queries):
            random = Random(derive_seed(self._seed, "failure", query))
            if random.random() < self._failures:
                start = random.randrange(size)  # So that the first hits do not depend on k.
                found[i] = [Hit(self._corpus[(start + rank) % size], 0.0) for rank in range(min(k, size))]
        return found
