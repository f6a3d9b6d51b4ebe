"""The share of a question's supporting passages that its searches found."""

from collections.abc import Sequence

from apex.core import Episode, Example, Need
from apex.core.evidence import support_recall


class SupportRecall:
    needs = frozenset({Need.SUPPORTS, Need.EXECUTION})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        return [support_recall(example, episode) for example, episode in zip(examples, episodes, strict=True)]
