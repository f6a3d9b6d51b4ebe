"""Turns gold plans into chains of answered steps, and makes wrong steps for them, as supervised training data."""

from collections import defaultdict
from collections.abc import Sequence
from random import Random

from apex.core import Example, Fact, Need, State, StepResult
from apex.core.names import NAME
from apex.training.trajectories import gold_facts

_SLOT = "\ue000"


def has_chain(example: Example) -> bool:
    """Whether the example has the gold plan, sub-answers and answer that `gold_chain` needs."""
    return example.meets(frozenset({Need.GOLD_PLAN, Need.SUB_ANSWERS, Need.ANSWER}))


def gold_chain(example: Example) -> State:
    """Return the state in which every gold step has been asked and has its gold answer."""
    steps = (StepResult(number, fact.question, fact.answer) for number, fact in enumerate(gold_facts(example), 1))
    return State(example.question, tuple(steps))


def prefix(chain: State, steps: int, failed: str = "") -> State:
    """Return the chain's first `steps` steps, followed by `failed` as a failed step if it is given."""
    setback = [StepResult(steps + 1, failed, "", failed=True)] if failed else []
    return State(chain.question, (*chain.steps[:steps], *setback))


def subject(example: Example, position: int) -> str:
    """Return what a step asks about: the earlier answer that it uses, else its longest name, else an empty string."""
    assert example.plan
    if parents := example.plan.parents[position]:
        return example.steps[parents[-1]].answer
    return max(NAME.findall(example.plan.steps[position]), key=len, default="")


class OtherRelations:
    """A source of wrong steps, which ask about a step's subject what some other gold step asks about its own."""

    def __init__(self, examples: Sequence[Example]) -> None:
        patterns = (_pattern(e, position) for e in filter(has_chain, examples) for position in range(len(e.steps)))
        self._patterns = [pattern for pattern in dict.fromkeys(patterns) if pattern]
        self._about: dict[str, list[Fact]] = defaultdict(list)
        for example in filter(has_chain, examples):
            for position, fact in enumerate(gold_facts(example)):
                self._about[subject(example, position)].append(fact)
        self._about.pop("", None)

    def rivals(self, example: Example, position: int) -> list[str]:
        """Return the gold steps that ask about the same subject as this step, and have another answer."""
        known = self._about.get(subject(example, position), ())
        return [fact.question for fact in known if fact.answer != example.steps[position].answer]

    def __call__(self, example: Example, position: int, random: Random) -> str:
        """Return a random question of another relation about this step's subject, or an empty string if none exists."""
        own, name = _pattern(example, position), subject(example, position)
        others = [p for p in random.sample(self._patterns, min(2, len(self._patterns))) if p != own]
        return others[0].replace(_SLOT, name) if others and name else ""


def _pattern(example: Example, position: int) -> str:
    name, text = subject(example, position), gold_facts(example)[position].question
    joins = example.plan and len(example.plan.parents[position]) > 1
    return text.replace(name, _SLOT, 1) if name and name in text and not joins else ""
