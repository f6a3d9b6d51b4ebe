"""The share of a question's supporting passages that its searches found."""

from collections.abc import Sequence
from statistics import fmean

from apex.core import Episode, Example, Need


class SupportRecall:
    needs = frozenset({Need.SUPPORTS, Need.EXECUTION})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        return [_recall(example, episode) for example, episode in zip(examples, episodes, strict=True)]


def _recall(example: Example, episode: Episode) -> float:
    found = {passage.id for step in episode.steps for round_ in step.rounds for passage in round_.passages}
    wanted = example.support_ids or [frozenset({passage.id}) for passage in example.supports]
    return fmean(not ids.isdisjoint(found) for ids in wanted)
