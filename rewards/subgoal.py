"""Subgoal completion: the matched steps' answer F1, summed, over the number of gold steps."""

from collections.abc import Sequence
from dataclasses import dataclass

from apex.core import Episode, Example, Need, token_f1
from rewards.matching import Matcher, Matching


@dataclass(frozen=True)
class Subgoal:
    matcher: Matcher
    needs = frozenset({Need.GOLD_PLAN, Need.SUB_ANSWERS, Need.EXECUTION})

    def score(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        rows = zip(examples, episodes, self.matcher.match(examples, episodes), strict=True)
        return [_completion(example, episode, matching) if matching else 0.0 for example, episode, matching in rows]


def _completion(example: Example, episode: Episode, matching: Matching) -> float:
    answers = {step.number - 1: step.answer for step in episode.steps}
    earned = [
        token_f1(answers[match.step], [example.steps[match.gold_step].answer], example.scoring)
        for match in matching.matches
        if match.step in answers
    ]
    return sum(earned) / len(matching.gold)
