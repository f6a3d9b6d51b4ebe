"""The reward for the final answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from apex.core import Episode, Example, Need, strict_f1, strict_match
from apex.core.evidence import support_recall


@dataclass(frozen=True)
class Answer:
    """A term that gives the final answer's F1 or exact match, by the data set's rule. An empty answer earns nothing."""

    metric: Literal["f1", "em"] = "f1"
    needs_evidence: bool = False
    """Whether an answer earns nothing unless the question's supporting passages, where it has any, were all found.

    A question with two options is guessed right half the time, which would make its reward mostly noise.
    """
    needs = frozenset({Need.ANSWER, Need.EXECUTION})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        return [self._score(example, episode) for example, episode in zip(examples, episodes, strict=True)]

    def _score(self, example: Example, episode: Episode) -> float:
        if self.needs_evidence and example.supports and support_recall(example, episode) < 1:
            return 0.0
        return (strict_match if self.metric == "em" else strict_f1)(episode.answer, example.answers, example.scoring)
