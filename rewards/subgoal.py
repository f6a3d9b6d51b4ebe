"""The reward for subgoal completion."""

from collections.abc import Sequence
from dataclasses import dataclass

from apex.core import Episode, Example, Need, strict_f1
from rewards.matching import Matcher, Matching


@dataclass(frozen=True)
class Subgoal:
    """A term that gives the sum of the matched steps' answer F1, over the number of gold steps."""

    matcher: Matcher
    needs = frozenset({Need.GOLD_PLAN, Need.SUB_ANSWERS, Need.READING})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        earned = zip(examples, self.score_steps(examples, episodes), strict=True)
        return [sum(steps) / len(example.steps) for example, steps in earned]

    def score_steps(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[list[float]]:
        rows = zip(examples, episodes, self.matcher.match(examples, episodes), strict=True)
        return [_earned(example, episode, matching) if matching else [] for example, episode, matching in rows]


def _earned(example: Example, episode: Episode, matching: Matching) -> list[float]:
    answers = {step.number - 1: step.answer for step in episode.steps}
    return matching.by_step(
        lambda m: (
            strict_f1(answers[m.step], [example.steps[m.gold_step].answer], example.scoring)
            if m.step in answers
            else 0.0
        )
    )
