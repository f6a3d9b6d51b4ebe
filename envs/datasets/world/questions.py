"""Questions over a population: chains, joins and comparisons, each built together with its gold plan."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from apex.core import Example, GoldStep, Passage, Plan
from apex.core.hashing import digest
from apex.core.plan import fill
from envs.datasets.world.population import Entity, Population
from envs.datasets.world.relations import (
    ASKS,
    EARLIER_QUESTIONS,
    EARLIER_STEP,
    JOINS,
    RELATIONS,
    SAME_QUESTIONS,
    SAME_STEP,
    Relation,
)


class _DeadEnd(Exception):
    """This draw cannot be finished. Another is tried."""


@dataclass(frozen=True)
class _Thread:
    """An entity, as the question describes it and as the plan refers to it."""

    entity: Entity
    phrase: str
    reference: str


class _Draft:
    def __init__(self, population: Population) -> None:
        self._population, self._rng = population, population.rng
        self._texts: list[str] = []
        self._steps: list[GoldStep] = []
        self._met: set[str] = set()

    def chain(self, hops: int) -> Example:
        return self._ask(*self._path_to(None, hops - 1))

    def single_hop(self) -> Example:
        example = self.chain(1)
        return replace(example, plan=Plan((example.question,)))

    def join(self, first_hops: int, tail: bool) -> Example:
        relation = self._rng.choice(JOINS)
        first = self._follow(*self._path_to(relation.subject, first_hops - 1))
        second = self._follow(*self._path_to(relation.subject, 0))
        entity, passage = self._population.join(relation, first.entity, second.entity)
        reference = self._add(relation.step.format(first.reference, second.reference), entity.name, passage)
        joined = _Thread(
            entity, self._population.wording(relation.nouns).format(first.phrase, second.phrase), reference
        )
        if tail:
            return self._ask(joined, next(iter(entity.facts)))
        return self._example(self._population.wording(ASKS["thing"]).format(joined.phrase))

    def compare(self, first_hops: int) -> Example:
        years = self._rng.random() < 0.4
        first = self._follow(*self._path_to("year" if years else self._rng.choice(["city", "company"]), first_hops - 1))
        same = not years and self._rng.random() < 0.5
        start, relation = self._path_to(first.entity.kind, 0)
        if same:
            pool = [e for e in self._population.entities[relation.subject] if e.facts[relation][0] is first.entity]
            self._met.discard(first.entity.name)
            start = self._start(pool)
        second = self._follow(start, relation)
        answer = min(first.entity.name, second.entity.name) if years else "yes" if same else "no"
        self._add((EARLIER_STEP if years else SAME_STEP).format(first.reference, second.reference), answer)
        wording = self._population.wording(EARLIER_QUESTIONS if years else SAME_QUESTIONS)
        return self._example(wording.format(first.phrase, second.phrase))

    def _path_to(self, kind: str | None, hops: int) -> tuple[_Thread, Relation]:
        """Walk `hops` from a named entity, and return where that ends with a relation that leads on to a `kind`."""
        path: list[Relation] = []
        for _ in range(hops + 1):
            options = [r for r in RELATIONS if kind in (None, r.object) and r.subject in self._population.entities]
            if not options:
                raise _DeadEnd
            path.insert(0, self._rng.choice(options))
            kind = path[0].subject
        thread = self._start(self._population.entities[path[0].subject])
        for relation in path[:-1]:
            thread = self._follow(thread, relation)
        return thread, path[-1]

    def _start(self, pool: list[Entity]) -> _Thread:
        if not pool:
            raise _DeadEnd
        entity = self._meet(self._rng.choice(pool))
        return _Thread(entity, entity.name, entity.name)

    def _follow(self, thread: _Thread, relation: Relation) -> _Thread:
        entity, passage = thread.entity.facts[relation]
        reference = self._add(relation.step.format(thread.reference), self._meet(entity).name, passage)
        # "The city where X was born" takes only a name for X: clauses inside clauses are hard for people too.
        named = thread.phrase == thread.entity.name
        while not (noun := self._population.wording(relation.nouns)).endswith("{}") and not named:
            pass
        return _Thread(entity, noun.format(thread.phrase), reference)

    def _meet(self, entity: Entity) -> Entity:
        """Record a visit to an entity. A second visit is a dead end, as the question would have a short cut."""
        if entity.name in self._met:
            raise _DeadEnd
        self._met.add(entity.name)
        return entity

    def _ask(self, thread: _Thread, relation: Relation) -> Example:
        last = self._follow(thread, relation)
        if self._rng.random() < 0.4:
            return self._example(relation.step.format(thread.phrase))
        return self._example(self._population.wording(ASKS.get(relation.object, ASKS["thing"])).format(last.phrase))

    def _add(self, text: str, answer: str, *evidence: Passage) -> str:
        filled = fill(text, {number: step.answer for number, step in enumerate(self._steps, 1)})
        self._texts.append(text)
        self._steps.append(GoldStep(answer, digest(filled) if evidence else "", evidence))
        return f"#{len(self._steps)}"

    def _example(self, question: str) -> Example:
        supports = tuple(dict.fromkeys(passage for step in self._steps for passage in step.evidence))
        plan = Plan(tuple(self._texts))
        return Example("", question, (self._steps[-1].answer,), plan, tuple(self._steps), supports, supports)


@dataclass(frozen=True)
class Shape:
    """A kind of question, with its weight in the mixture and the function that builds one."""

    name: str
    weight: int
    build: Callable[[_Draft], Example]
    eval_only: bool = False

    def draw(self, population: Population) -> Example:
        """Draw a question of this shape, trying again after each dead end."""
        while True:
            try:
                return self.build(_Draft(population))
            except _DeadEnd:
                continue


SHAPES = (
    Shape("chain2", 34, lambda draft: draft.chain(2)),
    Shape("chain3", 28, lambda draft: draft.chain(3)),
    Shape("chain4", 8, lambda draft: draft.chain(4)),
    Shape("join3", 10, lambda draft: draft.join(1, tail=False)),
    Shape("join4_tail", 6, lambda draft: draft.join(1, tail=True)),
    Shape("compare3", 10, lambda draft: draft.compare(1)),
    Shape("join4_deep", 2, lambda draft: draft.join(2, tail=False), eval_only=True),
    Shape("compare4_deep", 2, lambda draft: draft.compare(2), eval_only=True),
)
SINGLE_HOP = Shape("single_hop", 1, _Draft.single_hop)
