"""Pairing a plan's steps with the gold plan's."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from apex.core import Encoder, Episode, Example, Plan
from apex.core.batch_cache import BatchCache
from apex.core.errors import require
from apex.core.plan import REFERENCE
from rewards.graphs import common_subgraph

Table = NDArray[np.float32]
"""Similarities, with the shape [predicted steps, gold steps]."""


class Pair(NamedTuple):
    """A plan and the gold plan to match it with, for one question."""

    plan: Plan
    gold: Plan
    question: str


@dataclass(frozen=True)
class Match:
    """A step paired with a gold step, each by its position from 0."""

    step: int
    gold_step: int
    similarity: float


@dataclass(frozen=True)
class Matching:
    """A one-to-one pairing of some of a plan's steps with the gold plan's."""

    plan: Plan
    gold: Plan
    matches: tuple[Match, ...]

    @property
    def similarities(self) -> list[float]:
        """Return each step's similarity to its gold step, or 0 if it has none."""
        return self.by_step(lambda match: match.similarity)

    def by_step(self, value: Callable[[Match], float]) -> list[float]:
        """Return, for each step of the plan, the value of its match, or 0 if it has none."""
        values = {match.step: value(match) for match in self.matches}
        return [values.get(position, 0.0) for position in range(len(self.plan))]


class Matcher(ABC):
    """The base class for pairing steps with gold steps. It caches recent results, so a scheme's terms share them."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._memo: BatchCache[Pair, Matching] = BatchCache(16384)

    def match(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[Matching | None]:
        """Return a matching for each episode, or None where the plan or the gold plan is missing."""
        keys = {
            position: Pair(episode.plan, example.plan, example.question)
            for position, (example, episode) in enumerate(zip(examples, episodes, strict=True))
            if episode.plan and example.plan
        }
        found = dict(zip(keys, self._memo.fetch(list(keys.values()), self._match), strict=True))
        return [found.get(position) for position in range(len(episodes))]

    @abstractmethod
    def _match(self, pairs: list[Pair]) -> list[Matching]: ...

    def _cosines(self, pairs: Sequence[Pair], view: Callable[[str], str] = str) -> list[Table]:
        steps = list(dict.fromkeys(step for pair in pairs for plan in pair[:2] for step in plan.steps))
        vectors, row = self._encoder.embed([view(step) for step in steps]), {step: i for i, step in enumerate(steps)}
        return [
            vectors[[row[s] for s in plan.steps]] @ vectors[[row[s] for s in gold.steps]].T for plan, gold, _ in pairs
        ]


def assign(table: NDArray[np.floating[Any]]) -> tuple[Match, ...]:
    """Return the one-to-one pairing of rows and columns with the highest total."""
    return _matches(zip(*linear_sum_assignment(table, maximize=True), strict=True), table)


def _matches(pairs: Iterable[tuple[int, int]], table: NDArray[np.floating[Any]]) -> tuple[Match, ...]:
    return tuple(Match(int(i), int(j), float(table[i, j])) for i, j in pairs)


class HungarianMatcher(Matcher):
    """APEX-Searcher's matcher, which finds the one-to-one pairing with the highest total cosine."""

    def _match(self, pairs: list[Pair]) -> list[Matching]:
        return [Matching(*pair[:2], assign(table)) for pair, table in zip(pairs, self._cosines(pairs), strict=True)]


class SubgraphMatcher(Matcher):
    """GlobalRAG's matcher, which finds the maximum common subgraph of the two dependency graphs."""

    def _match(self, pairs: list[Pair]) -> list[Matching]:
        return [
            Matching(plan, gold, _matches(common_subgraph(plan.parents, gold.parents, table), table))
            for (plan, gold, _), table in zip(pairs, self._cosines(pairs), strict=True)
        ]


class StrictMatcher(Matcher):
    """A matcher under which two steps are alike only if they are also alike with their names masked.

    A shared name lifts the cosine of any two questions about it, whatever they ask. Cosines are rescaled so that
    `floor`, what unrelated questions get, is 0. The similarity is the geometric mean of the two views.
    """

    def __init__(self, encoder: Encoder, floor: float = 0.25) -> None:
        require(0 <= floor < 1, "floor must be 0 or more, and below 1")
        super().__init__(encoder)
        self._floor = floor

    def _match(self, pairs: list[Pair]) -> list[Matching]:
        views = zip(self._cosines(pairs, _unnumbered), self._cosines(pairs, _masked), strict=True)
        tables = [np.sqrt(self._rescale(whole) * self._rescale(masked)) for whole, masked in views]
        return [Matching(*pair[:2], assign(table)) for pair, table in zip(pairs, tables, strict=True)]

    def _rescale(self, table: Table) -> Table:
        return np.clip((table - self._floor) / (1 - self._floor), 0, 1)


_NAMES = re.compile(r"(?<=\s)[A-Z0-9À-Þ][^\s?,]*(?:\s+[A-Z0-9À-Þ][^\s?,]*)*")


def _unnumbered(step: str) -> str:
    """Mask the references. Step numbers change when independent steps swap places, so they are left to the graph."""
    return REFERENCE.sub("X", step)


def _masked(step: str) -> str:
    return _NAMES.sub("X", _unnumbered(step))
