"""The reward for searches that rank the gold passages high."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from pydantic import PositiveInt

from apex.core import Episode, Example, Hit, Need, RewardContext, found_supports


@dataclass(frozen=True)
class GoldRank:
    """A term that gives the mean, over the supporting passages, of 1 / each one's best rank in the plan's searches."""

    depth: PositiveInt = 10
    needs = frozenset({Need.SUPPORTS, Need.SEARCHES, Need.RETRIEVER})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode], context: RewardContext) -> list[float]:
        return list(map(_mean_reciprocal_rank, examples, context.hits(episodes, self.depth)))


def _mean_reciprocal_rank(example: Example, searches: Sequence[Sequence[Hit]]) -> float:
    ranked = [(rank, hit.passage) for hits in searches for rank, hit in enumerate(hits, 1)]
    rows = [[found / rank for found in found_supports(example, [passage])] for rank, passage in ranked]
    return fmean(map(max, zip(*rows, strict=True))) if rows else 0.0
