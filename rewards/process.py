"""The reward from a process reward model."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from apex.core import Episode, Example, Need, StepJudge


@dataclass(frozen=True)
class Process:
    """A term that gives the share of an episode's steps that `judge` finds good. The final answer counts as a step."""

    judge: StepJudge
    judges_sub_answers = True
    """It reads the steps' answers, so it must not be shown gold ones."""
    needs = frozenset({Need.EXECUTION})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        judged = zip(episodes, self.judge.good_steps(episodes), strict=True)
        return [fmean(good) if episode.plan else 0.0 for episode, (good, _) in judged]

    def score_steps(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[list[float]]:
        return [list(map(float, good[:-1])) for good, _ in self.judge.good_steps(episodes)]
