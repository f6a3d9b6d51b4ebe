"""The reward for a plan's format."""

from collections.abc import Sequence

from apex.core import Episode, Example, Need


class Format:
    """A term that gives 1 for a valid plan, and else 0."""

    needs: frozenset[Need] = frozenset()

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        return [float(episode.plan is not None) for episode in episodes]
