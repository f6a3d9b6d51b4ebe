"""One split's entities, the facts between them, and the passages that state those facts."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

from apex.core import Passage
from envs.datasets.world.names import Namer
from envs.datasets.world.relations import RELATIONS, Relation

_PER_100 = {"person": 60, "city": 24, "film": 16, "book": 14, "company": 14, "college": 8, "country": 6, "river": 6}
_LOOK_ALIKE_SHARE = 0.25
_FACTS_PER_PASSAGE = 4
HELD_OUT_SHARE = 0.1
"""In eval, the chance that a phrase takes the wording that training never shows."""


@dataclass
class Entity:
    """A named thing in the world, such as a person, a city or a year."""

    name: str
    kind: str
    facts: dict[Relation, tuple["Entity", Passage]] = field(default_factory=dict, repr=False)
    """Each relation's object, and the passage that states it."""


class Population:
    """The entities of one split, with the passages that describe them."""

    def __init__(self, size: int, namer: Namer, rng: random.Random, held_out: bool) -> None:
        self.rng, self._namer, self._held_out = rng, namer, held_out
        self.passages: list[Passage] = []
        self.entities = {kind: self._name(kind, max(4, n * size // 100)) for kind, n in _PER_100.items()}
        self._joins: dict[tuple[Relation, frozenset[str]], tuple[Entity, Passage]] = {}
        for entities in self.entities.values():
            for entity in entities:
                self._describe(entity)

    def wording(self, options: Sequence[str]) -> str:
        """Draw one of the wordings. The last is held out, so only the eval population draws it."""
        return options[-1] if self._held_out and self.rng.random() < HELD_OUT_SHARE else self.rng.choice(options[:-1])

    def join(self, relation: Relation, first: Entity, second: Entity) -> tuple[Entity, Passage]:
        """Return the one entity that links the two, and its passage. A look-alike that links only one is made too."""
        key = (relation, frozenset((first.name, second.name)))
        if key not in self._joins:
            other = self.rng.choice([e for e in self.entities[relation.subject] if e.name not in key[1]])
            for name, partner in zip(self._namer.look_alikes(relation.object, 2), (second, other), strict=True):
                if (pair := (relation, frozenset((first.name, partner.name)))) not in self._joins:
                    entity = Entity(name, relation.object)
                    self._describe(entity, self.wording(relation.facts).format(first.name, partner.name))
                    self._joins[pair] = (entity, self.passages[-1])
        return self._joins[key]

    def _name(self, kind: str, count: int) -> list[Entity]:
        names: list[str] = []
        while len(names) < count:
            names += self._namer.look_alikes(kind, 2 if self.rng.random() < _LOOK_ALIKE_SHARE else 1)
        return [Entity(name, kind) for name in names]

    def _describe(self, entity: Entity, *lead: str) -> None:
        """Draw the entity's facts, and state them over as many passages as they need."""
        relations = [relation for relation in RELATIONS if relation.subject == entity.kind]
        self.rng.shuffle(relations)
        for start in range(0, len(relations), _FACTS_PER_PASSAGE):
            facts = {
                relation: self._draw(relation.object, entity) for relation in relations[start:][:_FACTS_PER_PASSAGE]
            }
            first, *rest = [*lead, *(self.wording(r.facts).format(value.name) for r, value in facts.items())]
            pronoun = (
                ("She" if entity.name.split()[0].endswith(("a", "y")) else "He") if entity.kind == "person" else "It"
            )
            passage = Passage.of(entity.name, " ".join([f"{entity.name} {first}.", *(f"{pronoun} {s}." for s in rest)]))
            self.passages.append(passage)
            entity.facts.update((relation, (value, passage)) for relation, value in facts.items())

    def _draw(self, kind: str, subject: Entity) -> Entity:
        if kind == "year":
            return Entity(str(self.rng.randint(1900, 1999)), kind)
        while (drawn := self.rng.choice(self.entities[kind])) is subject:
            pass
        return drawn
