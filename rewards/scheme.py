"""A reward scheme: named terms, each with a weight and a schedule."""

import inspect
import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from apex.core import Episode, Example, InputError, Need, RewardContext, RewardTerm, Score
from apex.core.data import CONTEXT_NEEDS, RUN_NEEDS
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

    def scores(self, example: Example, plan_only: bool = False) -> bool:
        """Whether the term can score a plan of this question. With `plan_only`, the plan has not been run."""
        return example.meets(self.term.needs) and not (plan_only and self.term.needs & RUN_NEEDS)


class Scheme:
    """A `Reward` that is the weighted sum of named terms. A term of weight 0 is dropped, and costs nothing."""

    def __init__(self, terms: Mapping[str, Weighted]) -> None:
        named = isinstance(terms, Mapping) and all(isinstance(entry, Weighted) for entry in terms.values())
        require(named, "write each of `terms` as NAME: {_target_: rewards.Weighted, term: ...}")
        self.terms = {name: entry for name, entry in terms.items() if entry.weight}
        require(self.terms, "the scheme has no term with a weight; add one")
        self._content = [name for name, entry in self.terms.items() if not isinstance(entry.term, Format)]
        # Format alone tells no valid plan from another, so it makes a question usable only if it is all there is.
        self._judging = {name: self.terms[name] for name in self._content or self.terms}
        self.judges_sub_answers = any(getattr(entry.term, "judges_sub_answers", False) for entry in self.terms.values())
        self.host = self
        """The scheme whose terms do the work, but for those that take a context. On a cluster it is on a worker."""

    def check(self, examples: Sequence[Example]) -> dict[str, int]:
        if not any(map(self.judges, examples)):
            needs = "; ".join(f"{name} needs {' and '.join(sorted(e.term.needs))}" for name, e in self._judging.items())
            raise InputError(
                f"reward: no term is usable on this data ({needs}). Give data with those labels, or choose a scheme "
                "that does without them: reward=no_gold_plans needs answers and evidence, reward=apex needs gold plans"
            )
        return {name: sum(not entry.scores(example) for example in examples) for name, entry in self.terms.items()}

    def describe(self) -> dict[str, dict[str, Any]]:
        """Return each term's description and needs as JSON data, from which a report defines a user's own term."""
        return {
            name: {"description": _description(entry.term), "needs": sorted(map(str, entry.term.needs))}
            for name, entry in self.terms.items()
        }

    def needs(self, example: Example | None = None) -> frozenset[Need]:
        usable = (entry for entry in self.terms.values() if example is None or entry.scores(example))
        return frozenset(need for entry in usable for need in entry.term.needs)

    def judges(self, example: Example, plan_only: bool = False) -> bool:
        return any(entry.scores(example, plan_only) for entry in self._judging.values())

    def plan_rewards(self, examples: Sequence[Example], episodes: Sequence[Episode]) -> list[float]:
        weights = self.weights(0, 1)
        scores = self.score(examples, [replace(episode, plan_only=True) for episode in episodes])
        return [math.fsum(weights[name] * (score.terms[name] or 0.0) for name in self._content) for score in scores]

    def weights(self, step: int, total_steps: int) -> dict[str, float]:
        return {name: entry.weight * entry.schedule(step, total_steps) for name, entry in self.terms.items()}

    def score(
        self,
        examples: Sequence[Example],
        episodes: Sequence[Episode],
        step: int = 0,
        total_steps: int = 1,
        context: RewardContext | None = None,
    ) -> list[Score]:
        """Score the episodes. An invalid plan earns nothing from the question that ran in its place."""
        weights = self.weights(step, total_steps)
        episodes = [e if e.plan else replace(e, steps=(), answer="", own_passages=()) for e in episodes]
        rows: list[dict[str, float | None]] = [dict.fromkeys(self.terms) for _ in episodes]
        for name in self.terms:
            positions, given = self._ask(name, "score", examples, episodes, context)
            values = _numbers(given) or []
            require(
                len(values) == len(positions), f"the reward term {name!r} must return one finite number per episode"
            )
            for position, value in zip(positions, values, strict=True):
                rows[position][name] = value
        return [Score(math.fsum(weights[name] * (value or 0.0) for name, value in row.items()), row) for row in rows]

    def score_steps(
        self, examples: Sequence[Example], episodes: Sequence[Episode], context: RewardContext | None = None
    ) -> list[list[dict[str, float]]]:
        rows: list[list[dict[str, float]]] = [[{} for _ in (e.plan.steps if e.plan else ())] for e in episodes]
        for name in (name for name, entry in self.terms.items() if hasattr(entry.term, "score_steps")):
            for position, given in zip(*self._ask(name, "score_steps", examples, episodes, context), strict=False):
                values = _numbers(given)
                require(values is not None, f"score_steps of the term {name!r} must return lists of finite numbers")
                for step, value in zip(rows[position], values or (), strict=False):
                    step[name] = value
        return rows

    def call_term(self, name: str, method: str, *arguments: object) -> Any:
        """Call a method of one of its own terms."""
        result = getattr(self.terms[name].term, method)(*arguments)
        return list(result) if isinstance(result, Iterator) else result

    def _ask(
        self,
        name: str,
        method: str,
        examples: Sequence[Example],
        episodes: Sequence[Episode],
        context: RewardContext | None,
    ) -> tuple[list[int], Any]:
        """Return the positions of the episodes that a term can score, and what its method gives for them."""
        entry = self.terms[name]
        positions = [i for i, episode in enumerate(episodes) if entry.scores(examples[i], episode.plan_only)]
        if not positions:
            return [], []
        chosen = [examples[i] for i in positions], [episodes[i] for i in positions]
        if entry.term.needs & CONTEXT_NEEDS:
            limited = (context or RewardContext()).limited_to(entry.term.needs)
            return positions, self.call_term(name, method, *chosen, limited)
        return positions, self.host.call_term(name, method, *chosen)


def _description(term: RewardTerm) -> str:
    """Return the first paragraph of the docstring of a term's class, or else of its file's."""
    kind = type(term)
    text = kind.__doc__ or ""
    if not text or text.startswith(f"{kind.__name__}("):  # A dataclass without a docstring is given its signature.
        text = getattr(inspect.getmodule(kind), "__doc__", None) or ""
    return " ".join(inspect.cleandoc(text).partition("\n\n")[0].split())


def _numbers(given: Sequence[float]) -> list[float] | None:
    """Return a term's values as floats, or None unless all are finite numbers."""
    try:
        values = [float(value) for value in given]
    except (TypeError, ValueError):
        return None
    return values if all(map(math.isfinite, values)) else None
