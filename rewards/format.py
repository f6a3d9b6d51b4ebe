"""1 for a valid plan."""

from collections.abc import Sequence

from apex.core import Episode, Example, Need


class Format:
    needs: frozenset[Need] = frozenset()

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        return [float(episode.plan is not None) for episode in episodes]
