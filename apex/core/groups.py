"""Groups of questions that share a step, and so are not independent. Splits and intervals keep each group whole."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from os.path import commonprefix

import numpy as np

from apex.core.data import Example
from apex.core.hashing import derive_seed
from apex.core.names import NAME
from apex.core.plan import Plan, fill
from apex.core.scoring import normalize

_POSITION = re.compile(r"\D*\d{1,2}|[A-Za-z]")


def step_keys(example: Example) -> set[str]:
    """Return the keys that two independent questions must not share: one for the wording, and one for each step.

    A step is known by its id or else by its text, with earlier answers filled in. Where one of those answers is
    unknown, so is what the step asks, and it is shared with nothing. The same holds for a later step that points back
    in words, as "Where was that person born?" does: it has no `#k`, and no name from the question or the answers.
    """
    keys, plan = {f"question {normalize(example.question)}"}, example.plan or Plan(())
    answers = {number: step.answer for number, step in enumerate(example.steps, 1) if step.answer}
    ids = {position: step.id for position, step in enumerate(example.steps) if step.id}
    ids = {} if _are_step_numbers(list(ids.values())) else ids
    if len(ids) == len(plan):
        return keys | {f"id {name}" for name in ids.values()}
    known = " ".join([example.question, *answers.values()])
    for position, (text, parents) in enumerate(zip(plan.steps, plan.parents, strict=True)):
        if position in ids:
            keys.add(f"id {ids[position]}")
        elif all(parent + 1 in answers for parent in parents) and (parents or not position or _names_any(text, known)):
            keys.add(f"text {normalize(fill(text, answers))}")
    return keys


def _names_any(step: str, known: str) -> bool:
    return any(name in known for name in NAME.findall(step) if len(name) > 2)


def _are_step_numbers(ids: list[str]) -> bool:
    """Whether the ids only number a question's own steps, as 1 and 2, a and b, or q17_1 and q17_2 do."""
    prefix = commonprefix(ids)
    counts = [name.removeprefix(prefix) for name in ids]
    separated = not prefix[-1:].isdigit()
    in_order = counts in ([str(n + first) for n in range(len(ids))] for first in (0, 1))
    return all(map(_POSITION.fullmatch, ids)) or (separated and in_order)


def question_groups(examples: Sequence[Example]) -> list[list[int]]:
    """Return the questions' positions, grouped so that no step occurs in two groups."""
    from scipy.cluster.hierarchy import DisjointSet  # Importing it takes longer than checking a small file does.

    linked, first = DisjointSet(range(len(examples))), dict[str, int]()
    for position, example in enumerate(examples):
        for key in step_keys(example):
            linked.merge(position, first.setdefault(key, position))
    groups = defaultdict(list)
    for position in range(len(examples)):
        groups[linked[position]].append(position)
    return list(groups.values())


def group_numbers(examples: Sequence[Example]) -> list[int]:
    """Return the number of each question's group."""
    numbers = {position: number for number, group in enumerate(question_groups(examples)) for position in group}
    return [numbers[position] for position in range(len(examples))]


def split_val(examples: Sequence[Example], size: int, seed: int) -> tuple[tuple[Example, ...], tuple[Example, ...]]:
    """Split into train and val with no shared step. No group may fill over a tenth of val, so val may fall short."""
    groups, chosen = question_groups(examples), set[int]()
    for position in np.random.default_rng(derive_seed(seed, "val")).permutation(len(groups)):
        group = groups[position]
        if len(group) <= max(3, size // 10) and len(chosen) + len(group) <= size:
            chosen.update(group)
    return _parted(examples, chosen)


def split_val_by_file(
    examples: Sequence[Example], files: Sequence[int], size: int, seed: int
) -> tuple[tuple[Example, ...], tuple[Example, ...]]:
    """Split as `split_val` does, until val has `size` questions with supporting passages from each file.

    `files` has the number of each question's file. Val takes at most about half of a file.
    """
    groups, chosen = question_groups(examples), set[int]()
    held = Counter(file for file, example in zip(files, examples, strict=True) if example.supports)
    wanted = Counter({file: min(size, count // 2) for file, count in held.items()})
    for position in np.random.default_rng(derive_seed(seed, "val")).permutation(len(groups)):
        brought = Counter(files[at] for at in groups[position] if examples[at].supports)
        if len(groups[position]) <= max(3, size // 10) and brought & wanted:
            chosen.update(groups[position])
            wanted -= brought
    return _parted(examples, chosen)


def _parted(examples: Sequence[Example], chosen: set[int]) -> tuple[tuple[Example, ...], tuple[Example, ...]]:
    train = tuple(example for position, example in enumerate(examples) if position not in chosen)
    return train, tuple(examples[position] for position in sorted(chosen))
