"""A reward scheme: named terms, each with a weight and a schedule."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

from apex.core import Episode, Example, InputError, Need, RewardTerm, Score
from apex.core.errors import require
from rewards.format import Format
from rewards.schedules import Constant, Schedule


@dataclass(frozen=True)
class Weighted:
    """A reward term with its weight and its schedule."""

    term: RewardTerm
    weight: float = 1.0
    schedule: Schedule = Constant()

    def __post_init__(self) -> None:
        require(math.isfinite(self.weight), "weight must be a finite number")
        fit = hasattr(self.term, "needs") and hasattr(self.term, "score")
        require(fit, "the term must have `needs` and `score`, as apex.core.RewardTerm describes")
        known = isinstance(self.term.needs, Set) and self.term.needs <= set(Need)
        require(known, f"the term's `needs` must be a set of apex.core.Need: {', '.join(need.name for need in Need)}")

    def usable(self, example: Example) -> bool:
        """Whether the question has the labels that the term needs."""
        return example.meets(self.term.needs)

    def positions(self, examples: Sequence[Example]) -> list[int]:
        """Return the positions of the questions that the term can score."""
        return [position for position, example in enumerate(examples) if self.usable(example)]


class Scheme:
    """A `Reward` that is the weighted sum of named terms. A term of weight 0 is dropped, and costs nothing."""

    def __init__(self, terms: Mapping[str, Weighted]) -> None:
        named = isinstance(terms, Mapping) and all(isinstance(entry, Weighted) for entry in terms.values())
        require(named, "write each of `terms` as NAME: {_target_: rewards.Weighted, term: ...}")
        self.terms = {name: entry for name, entry in terms.items() if entry.weight}
        require(self.terms, "the scheme has no term with a weight; add one")
        self._content = {name: entry for name, entry in self.terms.items() if not isinstance(entry.term, Format)}
        # Format alone tells no valid plan from another, so it makes a question usable only if it is all there is.
        self._judging = self._content or self.terms
        self.judges_sub_answers = any(getattr(entry.term, "judges_sub_answers", False) for entry in self.terms.values())

    def check(self, examples: Sequence[Example]) -> dict[str, int]:
        if not any(map(self.judges, examples)):
            needs = "; ".join(f"{name} needs {' and '.join(sorted(e.term.needs))}" for name, e in self._judging.items())
            raise InputError(
                f"reward: no term is usable on this data ({needs}). Give data with those labels, or choose a scheme "
                "that does without them: reward=no_gold_plans needs answers and evidence, reward=apex needs gold plans"
            )
        return {name: len(examples) - len(entry.positions(examples)) for name, entry in self.terms.items()}

    def judges(self, example: Example) -> bool:
        return any(entry.usable(example) for entry in self._judging.values())

    def executes(self, example: Example) -> bool:
        return any(Need.EXECUTION in entry.term.needs and entry.usable(example) for entry in self.terms.values())

    def plan_rewards(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        """Return the weighted sum, at step 0, of the terms that judge a plan's content without running it."""
        kept = {name: entry for name, entry in self._content.items() if Need.EXECUTION not in entry.term.needs}
        return [score.total for score in Scheme(kept).score(examples, episodes)] if kept else [0.0] * len(examples)

    def weights(self, step: int, total_steps: int) -> dict[str, float]:
        return {name: entry.weight * entry.schedule(step, total_steps) for name, entry in self.terms.items()}

    def score(
        self, examples: Sequence[Example], episodes: Sequence[Episode], step: int = 0, total_steps: int = 1
    ) -> list[Score]:
        """Score the episodes. An invalid plan earns nothing from the question that ran in its place."""
        weights = self.weights(step, total_steps)
        episodes = [e if e.plan else replace(e, steps=(), answer="", own_passages=()) for e in episodes]
        columns = {name: _column(name, entry, examples, episodes) for name, entry in self.terms.items()}
        rows = [{name: column.get(position) for name, column in columns.items()} for position in range(len(examples))]
        return [Score(math.fsum(weights[name] * (value or 0.0) for name, value in row.items()), row) for row in rows]

    def score_steps(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[list[dict[str, float]]]:
        rows: list[list[dict[str, float]]] = [[{} for _ in (e.plan.steps if e.plan else ())] for e in episodes]
        for name, entry in self.terms.items():
            if hasattr(entry.term, "score_steps") and (usable := entry.positions(examples)):
                found = entry.term.score_steps([examples[i] for i in usable], [episodes[i] for i in usable])
                for position, given in zip(usable, found, strict=False):
                    values = _numbers(given)
                    require(values is not None, f"score_steps of the term {name!r} must return lists of finite numbers")
                    for step, value in zip(rows[position], values or (), strict=False):
                        step[name] = value
        return rows


def _column(name: str, entry: Weighted, examples: Sequence[Example], episodes: Sequence[Episode]) -> dict[int, float]:
    usable = entry.positions(examples)
    given = entry.term.score([examples[i] for i in usable], [episodes[i] for i in usable]) if usable else []
    values = _numbers(given) or []
    require(len(values) == len(usable), f"the reward term {name!r} must return one finite number per episode")
    return dict(zip(usable, values, strict=True))


def _numbers(given: Sequence[float]) -> list[float] | None:
    """Return a term's values as floats, or None unless all are finite numbers."""
    try:
        values = [float(value) for value in given]
    except (TypeError, ValueError):
        return None
    return values if all(map(math.isfinite, values)) else None
