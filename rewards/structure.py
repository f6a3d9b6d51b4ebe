"""GlobalRAG's structural consistency."""

import math
from collections.abc import Sequence

from apex.core import Episode, Example, Need, Plan
from rewards.graphs import edit_distance


def structural_consistency(plan: Plan, gold: Plan) -> float:
    """Return exp(-graph edit distance) between the two plans' dependency graphs."""
    return math.exp(-edit_distance(plan.parents, gold.parents))


class Structure:
    """A term that gives a plan's `structural_consistency` with the gold plan."""

    needs = frozenset({Need.GOLD_PLAN})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        return [
            structural_consistency(episode.plan, example.plan) if episode.plan and example.plan else 0.0
            for example, episode in zip(examples, episodes, strict=True)
        ]
