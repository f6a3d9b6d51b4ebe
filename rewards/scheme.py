"""A reward scheme: terms, each with a weight and a schedule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from apex.core import Episode, Example, InputError, Need, RewardTerm, Score
from apex.core.errors import require
from rewards.format import Format
from rewards.schedules import Constant, Schedule


@dataclass(frozen=True)
class Weighted:
    name: str
    term: RewardTerm
    weight: float = 1.0
    schedule: Schedule = Constant()

    def __post_init__(self) -> None:
        require(math.isfinite(self.weight), "weight must be a finite number")
        fit = hasattr(self.term, "needs") and hasattr(self.term, "score")
        require(fit, f"the term {self.name!r} must have `needs` and `score`, as apex.core.RewardTerm describes")

    def usable(self, example: Example) -> bool:
        return example.meets(self.term.needs)


class Scheme:
    def __init__(self, terms: Sequence[Weighted]) -> None:
        """A term of weight 0 is dropped, and costs nothing."""
        names = [entry.name for entry in terms]
        require(len(set(names)) == len(names), f"two terms share a name among {names}; rename one")
        self.terms = [entry for entry in terms if entry.weight]
        require(self.terms, "the scheme has no term with a weight; add one")
        # Format alone tells no valid plan from another, so it makes a question usable only if it is all there is.
        self._judging = [entry for entry in self.terms if not isinstance(entry.term, Format)] or self.terms

    def check(self, examples: Sequence[Example]) -> dict[str, int]:
        if not any(map(self.judges, examples)):
            needs = "; ".join(f"{entry.name} needs {' and '.join(sorted(entry.term.needs))}" for entry in self._judging)
            raise InputError(
                f"reward: no term is usable on this data ({needs}). Give data with those labels, or choose a scheme "
                "that does without them: reward=outcome needs answers and evidence, reward=apex needs gold plans"
            )
        return {entry.name: sum(not entry.usable(example) for example in examples) for entry in self.terms}

    def judges(self, example: Example) -> bool:
        return any(entry.usable(example) for entry in self._judging)

    def executes(self, example: Example) -> bool:
        return any(Need.EXECUTION in entry.term.needs and entry.usable(example) for entry in self.terms)

    def plan_rewards(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        """The weighted sum, at step 0, of the terms that judge a plan's content without running it."""
        kept = [e for e in self.terms if Need.EXECUTION not in e.term.needs and not isinstance(e.term, Format)]
        return [score.total for score in Scheme(kept).score(examples, episodes)] if kept else [0.0] * len(examples)

    def weights(self, step: int, total_steps: int) -> dict[str, float]:
        return {entry.name: entry.weight * entry.schedule(step, total_steps) for entry in self.terms}

    def score(
        self, examples: Sequence[Example], episodes: Sequence[Episode], step: int = 0, total_steps: int = 1
    ) -> list[Score]:
        weights = self.weights(step, total_steps)
        columns = {entry.name: _column(entry, examples, episodes) for entry in self.terms}
        rows = [{name: column.get(position) for name, column in columns.items()} for position in range(len(examples))]
        return [Score(math.fsum(weights[name] * (value or 0.0) for name, value in row.items()), row) for row in rows]


def _column(entry: Weighted, examples: Sequence[Example], episodes: Sequence[Episode]) -> dict[int, float]:
    usable = [position for position, example in enumerate(examples) if entry.usable(example)]
    values = list(entry.term.score([examples[i] for i in usable], [episodes[i] for i in usable])) if usable else []
    sound = len(values) == len(usable) and all(value is not None and math.isfinite(value) for value in values)
    require(sound, f"the reward term {entry.name!r} must return one finite number per episode")
    return dict(zip(usable, map(float, values), strict=True))
