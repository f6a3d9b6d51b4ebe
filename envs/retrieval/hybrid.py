"""Several retrievers' rankings, merged by reciprocal rank fusion."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import NonNegativeFloat, PositiveInt

from apex.core import Corpus, Hit, Passage, Retriever
from apex.core.errors import require
from apex.core.protocols import run_check
from envs.retrieval.header import opening, write_header


class Hybrid:
    """A `Retriever` that merges the rankings of its parts."""

    def __init__(self, parts: Mapping[str, Retriever], depth: PositiveInt = 50, offset: NonNegativeFloat = 60) -> None:
        """A passage scores the sum of 1 / (offset + rank) over the parts that have it in their top `depth`."""
        named = isinstance(parts, Mapping) and parts and all(name.isidentifier() for name in parts)
        require(named, "write each of `parts` as NAME: RETRIEVER, with a plain word for the name")
        self._parts, self._depth, self._offset = parts, depth, offset
        self.own_passages = any(getattr(part, "own_passages", False) for part in parts.values())

    def check(self) -> None:
        for part in self._parts.values():
            run_check(part)

    def build(self, corpus: Corpus, folder: Path) -> None:
        for name, part in self._parts.items():
            (folder / name).mkdir(exist_ok=True)
            if not (done := folder / f".{name}.done").exists():
                part.build(corpus, folder / name)
                done.touch()
        write_header(folder, "hybrid", corpus, {"parts": sorted(self._parts)})

    def open(self, corpus: Corpus, folder: Path) -> None:
        with opening(folder, "hybrid", corpus, {"parts": sorted(self._parts)}):
            for name, part in self._parts.items():
                part.open(corpus, folder / name)

    def search(self, queries: Sequence[str], k: int) -> list[list[Hit]]:
        found = [part.search(queries, max(k, self._depth)) for part in self._parts.values()]
        return [self._fused(rankings)[: max(k, 0)] for rankings in zip(*found, strict=True)]

    def _fused(self, rankings: Sequence[Sequence[Hit]]) -> list[Hit]:
        scores: dict[Passage, float] = defaultdict(float)
        for hits in rankings:
            for rank, hit in enumerate(hits, 1):
                scores[hit.passage] += 1 / (self._offset + rank)
        return sorted((Hit(passage, score) for passage, score in scores.items()), key=lambda hit: -hit.score)
