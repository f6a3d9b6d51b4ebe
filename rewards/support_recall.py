"""The reward for retrieving the evidence."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from apex.core import Episode, Example, Need
from apex.core.evidence import found_supports, support_recall


class SupportRecall:
    """A term that gives the share of a question's supporting passages that the plan's steps found.

    The search for the main question, which the executor makes when it composes, is not the plan's doing.
    """

    needs = frozenset({Need.SUPPORTS, Need.SEARCHES})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        planned = (replace(episode, own_passages=()) for episode in episodes)
        return [support_recall(example, episode) for example, episode in zip(examples, planned, strict=True)]

    def score_steps(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[list[float]]:
        """Give a step 1 if it found a supporting passage that no earlier step had found, and else 0."""
        rows = []
        for example, episode in zip(examples, episodes, strict=True):
            seen = accumulate((step.passages for step in episode.steps), initial=())
            counts = [sum(found_supports(example, passages)) for passages in seen]
            rows.append([float(after > before) for before, after in pairwise(counts)])
        return rows
