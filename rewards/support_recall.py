"""The reward for retrieving the evidence."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from apex.core import Episode, Example, Need
from apex.core.evidence import found_supports, support_recall


class SupportRecall:
    """A term that gives the share of a question's supporting passages that the episode's searches found."""

    needs = frozenset({Need.SUPPORTS, Need.EXECUTION})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        return [support_recall(example, episode) for example, episode in zip(examples, episodes, strict=True)]

    def score_steps(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[list[float]]:
        """Give a step 1 if it found a supporting passage that no earlier step had found, and else 0."""
        rows = []
        for example, episode in zip(examples, episodes, strict=True):
            seen = accumulate((step.passages for step in episode.steps), initial=())
            counts = [sum(found_supports(example, passages)) for passages in seen]
            rows.append([float(after > before) for before, after in pairwise(counts)])
        return rows
