"""Ways to make a gold plan wrong. Each gives None for a plan that it does not apply to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from apex.analysis.audit.templates import CLAUSES, HOPS
from apex.analysis.audit.wording import entity, with_wrong_relation
from apex.core import Plan
from apex.core.plan import fill, renumber


@dataclass(frozen=True)
class Case:
    """A question and its gold plan, with the material from which damaged plans are made."""

    question: str
    gold: Plan
    strangers: Sequence[Plan]
    """Gold plans of questions that have no step in common with this one, in random order."""
    random: Random

    def with_one_of(self, changes: Sequence[tuple[int, str | None]]) -> Plan | None:
        """Return the gold plan with one of these (position, text) changes made at random, or None if none applies."""
        if not (possible := [(i, text) for i, text in changes if text and text != self.gold.steps[i]]):
            return None
        position, text = self.random.choice(possible)
        return Plan((*self.gold.steps[:position], text, *self.gold.steps[position + 1 :]))

    def with_inserted(self, position: int, text: str) -> Plan:
        """Return the gold plan with a step inserted, and later references renumbered."""
        later = {number: number + 1 for number in range(position + 1, len(self.gold) + 1)}
        return Plan((*self.gold.steps[:position], text, *(renumber(s, later) for s in self.gold.steps[position:])))


def no_content(case: Case) -> Plan:
    """Return a plan of the same shape whose steps ask nothing."""
    return Plan(tuple(map(_empty, case.gold.parents)))


def one_empty_step(case: Case) -> Plan | None:
    """Replace one dependent step with a step that keeps its references and asks nothing."""
    return case.with_one_of([(i, _empty(parents)) for i, parents in enumerate(case.gold.parents) if parents])


def _empty(parents: Sequence[int]) -> str:
    return f"What is {' and '.join(f'#{parent + 1}' for parent in parents)}?" if parents else "Who?"


def unrelated(case: Case) -> Plan | None:
    """Return another question's plan, of the same shape if there is one, which is the harder case."""
    return min(case.strangers, key=lambda plan: plan.parents != case.gold.parents, default=None)


def question_copied(case: Case) -> Plan | None:
    """Replace the first of several steps with the whole question."""
    return case.with_one_of([(0, case.question)]) if len(case.gold) > 1 else None


def wrong_relation(case: Case) -> Plan | None:
    """Make one step ask for another relation of the same subject."""
    return case.with_one_of([(i, with_wrong_relation(step, case.random)) for i, step in enumerate(case.gold.steps)])


def wrong_entity(case: Case) -> Plan | None:
    """Make one step ask about an entity from another question."""
    others = (entity(step) for plan in case.strangers for step in plan.steps)
    other = next((name for name in others if name and name.casefold() not in case.question.casefold()), None)
    named = [(i, step, name) for i, step in enumerate(case.gold.steps) if (name := entity(step, case.question))]
    return case.with_one_of([(i, step.replace(name, other)) for i, step, name in named]) if other else None


def wrong_reference(case: Case) -> Plan | None:
    """Point a `#k` at another earlier step or, where there is none, replace it with its own step's subject."""
    steps = case.gold.steps
    links = [(i, parent) for i, parents in enumerate(case.gold.parents) for parent in parents]
    moved = [
        (i, renumber(steps[i], {parent + 1: other + 1}))
        for i, parent in links
        for other in range(i)
        if other not in case.gold.parents[i]
    ]
    skipped = [(i, fill(steps[i], {parent + 1: name})) for i, parent in links if (name := entity(steps[parent]))]
    return case.with_one_of(moved or skipped)


def extra_hop(case: Case) -> Plan | None:
    """Make one step ask about a relative of its subject, and not the subject."""
    asked = [(i, step, f"#{parent + 1}") for i, step in enumerate(case.gold.steps) for parent in case.gold.parents[i]]
    asked += [(i, step, name) for i, step in enumerate(case.gold.steps) if (name := entity(step, case.question))]
    return case.with_one_of([(i, step.replace(it, case.random.choice(HOPS).format(it), 1)) for i, step, it in asked])


def two_questions(case: Case) -> Plan | None:
    """Make one step hedge, by asking something else as well."""
    steps = enumerate(case.gold.steps)
    return case.with_one_of([(i, f"{step.rstrip('?. ')} and {case.random.choice(CLAUSES)}?") for i, step in steps])


def last_step_missing(case: Case) -> Plan | None:
    """Drop the last of several steps."""
    return Plan(case.gold.steps[:-1]) if len(case.gold) > 1 else None


def useless_step(case: Case) -> Plan | None:
    """Insert a step from another question's plan."""
    if not case.strangers:
        return None
    return case.with_inserted(case.random.randrange(len(case.gold) + 1), case.strangers[0].steps[0])


def repeated_step(case: Case) -> Plan:
    """Ask one step twice."""
    position = case.random.randrange(len(case.gold))
    return case.with_inserted(position + 1, case.gold.steps[position])


def reordered(case: Case) -> Plan | None:
    """Swap two neighbouring steps that do not depend on each other, which does no damage."""
    free = [i for i in range(len(case.gold) - 1) if i not in case.gold.parents[i + 1]]
    if not free or case.gold.loose_references:
        return None
    i = case.random.choice(free)
    steps = [renumber(step, {i + 1: i + 2, i + 2: i + 1}) for step in case.gold.steps]
    return Plan((*steps[:i], steps[i + 1], steps[i], *steps[i + 2 :]))


DAMAGES: dict[str, Callable[[Case], Plan | None]] = {
    damage.__name__: damage
    for damage in (
        no_content, one_empty_step, unrelated, question_copied, wrong_relation, wrong_entity, wrong_reference,
        extra_hop, two_questions, last_step_missing, useless_step, repeated_step,
    )
}  # fmt: skip
