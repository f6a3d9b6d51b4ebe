"""`data=world`: the generated data set."""

import math
import random
from dataclasses import replace

from apex.core import Example, Passage, Source, Splits
from apex.core.errors import require
from apex.core.hashing import derive_seed, digest
from envs.datasets.world.names import Namer
from envs.datasets.world.population import Population
from envs.datasets.world.questions import SHAPES, SINGLE_HOP

_POPULATION = {"train": 0.25, "val": 2, "eval": 2}
"""Each population's size per question. Training questions reuse steps, as MuSiQue's do; held-out ones seldom do."""


class World:
    """A `Dataset` of three generated populations, one per split, that share a corpus and no entity."""

    def __init__(
        self,
        train_size: int = 1200,
        val_size: int = 48,
        eval_size: int = 160,
        seed: int = 0,
        single_hop: float = 0.0,
        planned: float = 1.0,
    ) -> None:
        """`single_hop` is the share of questions with one step.

        `planned` is the share of the training questions that keep their gold plan. The rest have only their answer and
        their supporting passages.
        """
        require(0 <= single_hop < 1, "single_hop must be 0 or more, and below 1")
        require(0 <= planned <= 1, "planned must be from 0 to 1")
        require(min(train_size, val_size, eval_size) > 0, "train_size, val_size and eval_size must be above 0")
        # Eval and val come first, so that they stay the same when the training set grows.
        self._sizes = {"eval": eval_size, "val": val_size, "train": train_size}
        self._seed, self._single_hop, self._planned = seed, single_hop, planned

    def load(self) -> Splits:
        namer = Namer(random.Random(derive_seed(self._seed, "names")))
        splits, corpus, sources = {}, list[Passage](), []
        for split, size in self._sizes.items():
            population = Population(
                round(size * _POPULATION[split]), namer, random.Random(derive_seed(self._seed, split)), split == "eval"
            )
            splits[split] = _questions(population, split, size, self._single_hop)
            corpus += population.passages
            content = [[e.question for e in splits[split]], [p.id for p in population.passages]]
            sources.append(Source(f"world/{split}", split, digest(content, length=64), size))
        planned = math.ceil(self._planned * len(splits["train"]))
        train = tuple(e if n < planned else replace(e, plan=None, steps=()) for n, e in enumerate(splits["train"]))
        return Splits(train, splits["val"], {"eval": splits["eval"]}, tuple(corpus), sources=tuple(sources))


def _questions(population: Population, split: str, size: int, single_hop: float) -> tuple[Example, ...]:
    shapes = [shape for shape in SHAPES if split == "eval" or not shape.eval_only]
    examples: dict[object, Example] = {}
    while len(examples) < size:
        (shape,) = population.rng.choices(shapes, [shape.weight for shape in shapes])
        shape = SINGLE_HOP if single_hop and population.rng.random() < single_hop else shape
        example = shape.draw(population)
        examples.setdefault(example.plan, replace(example, id=f"{split}-{len(examples)}", kind=shape.name))
    return tuple(examples.values())
