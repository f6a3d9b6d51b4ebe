"""This project's plan reward.

One wrong step sinks a plan when it runs, and a product of similarities makes it sink the reward too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from apex.core import Episode, Example, Need
from apex.core.errors import require
from rewards.matching import Matcher, Matching
from rewards.structure import structural_consistency


@dataclass(frozen=True)
class PlanQuality:
    """A term that gives structural consistency, times soft F1, times the product of the matched steps' similarities."""

    matcher: Matcher
    floor: float = 0.0
    """The least that a step can multiply by. Above 0, a plan with one wrong step still beats a plan with two."""
    needs = frozenset({Need.GOLD_PLAN})

    def __post_init__(self) -> None:
        require(0 <= self.floor <= 1, "floor must be between 0 and 1")

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        return [
            _quality(matching, self.floor) if matching else 0.0 for matching in self.matcher.match(examples, episodes)
        ]

    def score_steps(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[list[float]]:
        return [m.similarities if m else [] for m in self.matcher.match(examples, episodes)]


def _quality(matching: Matching, floor: float) -> float:
    similarities = [match.similarity for match in matching.matches]
    soft_f1 = 2 * sum(similarities) / (len(matching.plan) + len(matching.gold))
    product = math.prod(floor + (1 - floor) * similarity for similarity in similarities)
    return structural_consistency(matching.plan, matching.gold) * soft_f1 * product
