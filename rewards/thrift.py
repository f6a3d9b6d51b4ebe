"""The reward for using few steps and searches.

As a plain negative term, a cost would make an invalid plan, which spends nothing, better than an honest miss.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from apex.core import Episode, Example, Need
from apex.core.errors import require


@dataclass(frozen=True)
class Thrift:
    """A term that gives a valid plan 1, less a cost for each step and each search, and never below 0."""

    step_cost: float = 0.05
    search_cost: float = 0.025
    needs = frozenset({Need.SEARCHES})

    def __post_init__(self) -> None:
        require(self.step_cost >= 0 and self.search_cost >= 0, "step_cost and search_cost must be 0 or more")

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        return [self._left(episode) for episode in episodes]

    def _left(self, episode: Episode) -> float:
        searches = sum(len(step.rounds) for step in episode.steps)  # The question's own search is not the plan's.
        return max(0.0, 1 - self.step_cost * len(episode.plan) - self.search_cost * searches) if episode.plan else 0.0
