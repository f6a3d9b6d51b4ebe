"""GlobalRAG's semantic consistency."""

from collections.abc import Sequence
from dataclasses import dataclass

from apex.core import Episode, Example, Need
from rewards.matching import Matcher


@dataclass(frozen=True)
class Semantic:
    """A term that gives the sum of the matched steps' similarities, over the number of gold steps."""

    matcher: Matcher
    needs = frozenset({Need.GOLD_PLAN})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        return [
            sum(match.similarity for match in m.matches) / len(m.gold) if m else 0.0
            for m in self.matcher.match(examples, episodes)
        ]

    def score_steps(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[list[float]]:
        return [m.similarities if m else [] for m in self.matcher.match(examples, episodes)]
