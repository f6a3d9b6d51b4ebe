"""Our planning quality: structure, times soft F1, times the product of the matched steps' similarities.

One wrong step sinks a plan when it runs, and the product makes it sink the reward too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from apex.core import Episode, Example, Need
from rewards.matching import Matcher, Matching
from rewards.structure import structural_consistency


@dataclass(frozen=True)
class PlanQuality:
    matcher: Matcher
    needs = frozenset({Need.GOLD_PLAN})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        return [_quality(matching) if matching else 0.0 for matching in self.matcher.match(examples, episodes)]

    def score_steps(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[list[float]]:
        return [m.similarities if m else [] for m in self.matcher.match(examples, episodes)]


def _quality(matching: Matching) -> float:
    similarities = [match.similarity for match in matching.matches]
    soft_f1 = 2 * sum(similarities) / (len(matching.plan) + len(matching.gold))
    return structural_consistency(matching.plan, matching.gold) * soft_f1 * math.prod(similarities)
