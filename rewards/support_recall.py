"""The reward for retrieving the evidence."""

from collections.abc import Sequence

from apex.core import Episode, Example, Need
from apex.core.evidence import support_recall


class SupportRecall:
    """A term that gives the share of a question's supporting passages that the episode's searches found."""

    needs = frozenset({Need.SUPPORTS, Need.EXECUTION})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        return [support_recall(example, episode) for example, episode in zip(examples, episodes, strict=True)]
