"""APEX-Searcher's plan reward."""

from collections.abc import Sequence
from dataclasses import dataclass

from apex.core import Episode, Example, Need
from rewards.matching import Matcher, Matching


@dataclass(frozen=True)
class MatchingF1:
    """A term that gives 2M / (predicted steps + gold steps), for M matched pairs at or above `threshold`."""

    matcher: Matcher
    threshold: float = 0.8
    needs = frozenset({Need.GOLD_PLAN})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        return [
            2 * sum(self._accepted(m)) / (len(m.plan) + len(m.gold)) if m else 0.0
            for m in self.matcher.match(examples, episodes)
        ]

    def score_steps(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[list[float]]:
        return [self._accepted(m) if m else [] for m in self.matcher.match(examples, episodes)]

    def _accepted(self, matching: Matching) -> list[float]:
        return matching.by_step(lambda match: float(match.similarity >= self.threshold))
