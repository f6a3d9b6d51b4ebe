"""The reward for the final answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from apex.core import Episode, Example, Need, strict_f1, strict_match


@dataclass(frozen=True)
class Answer:
    """A term that gives the final answer's F1 or exact match, by the data set's rule. An empty answer earns nothing."""

    metric: Literal["f1", "em"] = "f1"
    needs = frozenset({Need.ANSWER, Need.EXECUTION})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        pairs = zip(examples, episodes, strict=True)
        if self.metric == "em":
            return [strict_match(episode.answer, example.answers, example.scoring) for example, episode in pairs]
        return [strict_f1(episode.answer, example.answers, example.scoring) for example, episode in pairs]
