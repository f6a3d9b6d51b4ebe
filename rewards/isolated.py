"""`credit=isolated`: which steps of a plan hand a gold answer on to the steps after them."""

from collections.abc import Sequence
from dataclasses import dataclass

from apex.core import Episode, Example, exact_match
from apex.core.errors import require
from rewards.matching import Matcher, Matching


@dataclass(frozen=True)
class IsolatedCredit:
    """A `Credit` that passes gold answers between the sound steps of a plan.

    A step is sound if it matches a gold step well, and rests on the same steps as that one, which are sound too. A gold
    answer goes from a sound step to sound steps only, and never if it is the question's own answer. So no step earns
    anything by repeating what it was given.
    """

    matcher: Matcher
    threshold: float = 0.7

    def __post_init__(self) -> None:
        require(0 < self.threshold <= 1, "threshold must be above 0 and at most 1")

    def gold_answers(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[dict[int, str]]:
        pairs = zip(examples, self.matcher.match(examples, episodes), strict=True)
        return [self._answers(example, matching) if matching and example.steps else {} for example, matching in pairs]

    def _answers(self, example: Example, matching: Matching) -> dict[int, str]:
        sound: dict[int, int] = {}
        for match in sorted(matching.matches, key=lambda match: match.step):
            rests_on = {sound.get(parent) for parent in matching.plan.parents[match.step]}
            if match.similarity >= self.threshold and rests_on == set(matching.gold.parents[match.gold_step]):
                sound[match.step] = match.gold_step
        plan, handed = matching.plan, {}
        for step, gold in sound.items():
            users = {user for user, parents in enumerate(plan.parents) if step in parents}
            answer = example.steps[gold].answer
            if answer and users and users <= sound.keys() and not exact_match(answer, example.answers, example.scoring):
                handed[step + 1] = answer
        return handed
