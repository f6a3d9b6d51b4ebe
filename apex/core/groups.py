"""Questions that share a step are not independent. Splits and intervals both work on these groups."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from apex.core.data import Example
from apex.core.hashing import derive_seed
from apex.core.plan import fill
from apex.core.scoring import normalize


def step_keys(example: Example) -> set[str]:
    """What two questions must not have in common to be independent: their wording, or a step."""
    keys = {f"question {normalize(example.question)}"}
    answers = {number: step.answer for number, step in enumerate(example.steps, 1)}
    for text, step in zip(example.plan.steps if example.plan else (), example.steps, strict=False):
        keys.add(f"id {step.id}" if step.id else f"text {normalize(fill(text, answers))}")
    return keys


def question_groups(examples: Sequence[Example]) -> list[list[int]]:
    """Positions, grouped so that no step occurs in two groups."""
    linked, first = DisjointSet(range(len(examples))), dict[str, int]()
    for position, example in enumerate(examples):
        for key in step_keys(example):
            linked.merge(position, first.setdefault(key, position))
    groups = defaultdict(list)
    for position in range(len(examples)):
        groups[linked[position]].append(position)
    return list(groups.values())


def group_numbers(examples: Sequence[Example]) -> list[int]:
    """For each question, the number of its group."""
    numbers = {position: number for number, group in enumerate(question_groups(examples)) for position in group}
    return [numbers[position] for position in range(len(examples))]


def cut_val(examples: Sequence[Example], size: int, seed: int) -> tuple[tuple[Example, ...], tuple[Example, ...]]:
    """Train and val, sharing no step. No group may fill over a tenth of val, so val can fall short of `size`."""
    groups, chosen = question_groups(examples), set[int]()
    for position in np.random.default_rng(derive_seed(seed, "val")).permutation(len(groups)):
        group = groups[position]
        if len(group) <= max(3, size // 10) and len(chosen) + len(group) <= size:
            chosen.update(group)
    train = tuple(example for position, example in enumerate(examples) if position not in chosen)
    return train, tuple(examples[position] for position in sorted(chosen))
