"""A plan is a list of steps in which `#k` stands for the answer of step k."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

REFERENCE = re.compile(r"#([0-9]{1,6})(?![0-9])")
_LONGEST_SHAPE = 60


def references(text: str) -> list[int]:
    """Return every number that follows a `#`, whether or not it names a step."""
    return [int(number) for number in REFERENCE.findall(text)]


def fill(text: str, answers: Mapping[int, str]) -> str:
    """Replace each `#k` that has an answer. It makes one pass, so a `#` inside an answer stays text."""
    return REFERENCE.sub(lambda match: answers.get(int(match[1]), match[0]), text)


def renumber(text: str, numbers: Mapping[int, int]) -> str:
    """Replace each `#k` with the new number that `numbers` gives step k."""
    return fill(text, {old: f"#{new}" for old, new in numbers.items()})


def question_key(text: str) -> str:
    """Return a key that ignores case, spacing and the closing mark. Other marks count: C is not C++."""
    return " ".join(text.casefold().split()).rstrip("?. ")


def unfill(text: str, answers: Mapping[int, str]) -> str:
    """Reverse `fill`: replace each answer that stands as whole words with the `#k` of the last step that gave it."""
    numbers = {answer: number for number, answer in sorted(answers.items()) if answer.strip()}
    names = "|".join(map(re.escape, sorted(numbers, key=len, reverse=True)))
    return re.sub(rf"(?<![\w#])(?:{names})(?!\w)", lambda match: f"#{numbers[match[0]]}", text) if numbers else text


@dataclass(frozen=True)
class Plan:
    """A list of steps, numbered from 1. A `#k` that is not an earlier step is plain text, so a plan has no cycle."""

    steps: tuple[str, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", tuple(self.steps))

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[str]:
        return iter(self.steps)

    @cached_property
    def parents(self) -> tuple[tuple[int, ...], ...]:
        """Return, for each step, the positions (from 0) of the steps whose answers it uses."""
        return tuple(
            tuple(sorted({k - 1 for k in references(step) if 1 <= k <= position}))
            for position, step in enumerate(self.steps)
        )

    @cached_property
    def depths(self) -> tuple[int, ...]:
        """Return, for each step, the length of the longest chain of steps that it rests on."""
        depths: list[int] = []
        for parents in self.parents:
            depths.append(1 + max((depths[parent] for parent in parents), default=-1))
        return tuple(depths)

    @cached_property
    def levels(self) -> tuple[tuple[int, ...], ...]:
        """Return the steps' positions, grouped by depth. The steps of one level can run together."""
        levels = sorted(set(self.depths))
        return tuple(tuple(i for i, depth in enumerate(self.depths) if depth == level) for level in levels)

    @property
    def shape(self) -> str:
        """Draw the graph in one line, whatever the order of the steps: "(•, •)→•" joins two steps in a third."""
        drawn: list[str] = []
        for parents in self.parents:
            feeding = ", ".join(sorted(drawn[parent] for parent in parents))[:_LONGEST_SHAPE]
            drawn.append(("", f"{feeding}→", f"({feeding})→")[min(len(parents), 2)] + "•")
        return ", ".join(sorted(drawn[position] for position in self.ends))

    @property
    def ends(self) -> list[int]:
        """Return the positions of the steps whose answers no step uses."""
        used = {parent for parents in self.parents for parent in parents}
        return [position for position in range(len(self)) if position not in used]

    @property
    def loose_references(self) -> list[int]:
        """Return the numbers after a `#` that name no earlier step, as in "Who sang #9 Dream?"."""
        return [k for position, step in enumerate(self.steps) for k in references(step) if not 1 <= k <= position]
