"""`data=world`: the generated data set."""

import random
from dataclasses import replace

from apex.core import Example, Passage, Source, Splits
from apex.core.errors import require
from apex.core.hashing import derive_seed, digest
from envs.datasets.world.names import Namer
from envs.datasets.world.population import Population
from envs.datasets.world.questions import SHAPES

_POPULATION = {"train": 0.25, "val": 2, "eval": 2}
"""Each population's size per question. Training questions reuse steps, as MuSiQue's do; held-out ones seldom do."""


class World:
    """A `Dataset` of three generated populations, one per split, that share a corpus and no entity."""

    def __init__(self, train_size: int = 1200, val_size: int = 48, eval_size: int = 160, seed: int = 0) -> None:
        require(min(train_size, val_size, eval_size) > 0, "train_size, val_size and eval_size must be above 0")
        # Eval and val come first, so that they stay the same when the training set grows.
        self._sizes = {"eval": eval_size, "val": val_size, "train": train_size}
        self._seed = seed

    def load(self) -> Splits:
        namer = Namer(random.Random(derive_seed(self._seed, "names")))
        splits, corpus, sources = {}, list[Passage](), []
        for split, size in self._sizes.items():
            population = Population(
                round(size * _POPULATION[split]), namer, random.Random(derive_seed(self._seed, split)), split == "eval"
            )
            splits[split] = _questions(population, split, size)
            corpus += population.passages
            content = [[e.question for e in splits[split]], [p.id for p in population.passages]]
            sources.append(Source(f"world/{split}", split, digest(content, length=64), size))
        return Splits(splits["train"], splits["val"], {"eval": splits["eval"]}, tuple(corpus), sources=tuple(sources))


def _questions(population: Population, split: str, size: int) -> tuple[Example, ...]:
    shapes = [shape for shape in SHAPES if split == "eval" or not shape.eval_only]
    examples: dict[object, Example] = {}
    while len(examples) < size:
        (shape,) = population.rng.choices(shapes, [shape.weight for shape in shapes])
        example = shape.draw(population)
        examples.setdefault(example.plan, replace(example, id=f"{split}-{len(examples)}", kind=shape.name))
    return tuple(examples.values())
