"""Lists as people type them into one cell: a line each, numbered or bulleted, or parted by bars or semicolons."""

import re
from collections.abc import Sequence

_NUMBER = r"(?:(?:step ?|q|a|#)?{0}(?:[.):]\s+|[.):](?=[^\W\d]|#))|\({0}\)\s*|(?:step ?){0}\s+(?:- )?|{0} - )"
_BULLET = re.compile(r"[-*•–]\s+")
_AFTER_A_STEP = re.compile(r"\s+\|\s+|(?<=\?)\s*(?:[;|]|->|→)\s*|;\s*(?=[^;]*#\d)")


def split_names(cell: str, tight: bool = False) -> list[str]:
    """Split aliases or titles. A comma is part of a name, and so is a semicolon with no space unless `tight`."""
    names = re.split(r"[\n|;]" if tight else r"[\n|]|; ", cell)
    return _unmarked([name.strip() for name in names if name.strip()], least=2)


def listed_steps(items: Sequence[str]) -> list[str]:
    """Return the steps of a plan that is a list already, each on one line and with no numbering."""
    return _unmarked([re.sub(r"\s*[\r\n]\s*", " ", item) for item in items if item], least=2)


def split_steps(cell: str) -> list[str]:
    """Return a plan's steps, with no numbering. A plan on one line is cut at its numbers, bars or semicolons."""
    steps = [line.strip() for line in cell.splitlines() if line.strip()]
    if len(steps) == 1:
        numbered = _cut_at_numbers(steps[0])
        steps = numbered if len(numbered) > 1 else list(filter(None, _AFTER_A_STEP.split(steps[0])))
    return _unmarked(steps, least=1)


def split_values(cell: str, count: int) -> list[str]:
    """Split a cell in the first way that gives `count` values, or else into its lines."""
    lines = cell.splitlines()
    ways = (lines, [line for line in lines if line.strip()], _cut_at_numbers(cell), cell.split("|"), cell.split(";"))
    return _unmarked([value.strip() for value in next((way for way in ways if len(way) == count), lines)], least=2)


def _number(number: int, before: str = "") -> re.Pattern[str]:
    return re.compile(before + _NUMBER.format(number), re.IGNORECASE)


def _cut_at_numbers(text: str) -> list[str]:
    """Cut "1. A 2. B" before each number that continues the count. A `#2.` there is a reference, and not a number."""
    items: list[str] = []
    while (items or _number(1).match(text)) and (found := _number(len(items) + 2, r"(?<=\s)(?!#)").search(text)):
        items.append(text[: found.start()].rstrip(" ;,|"))
        text = text[found.start() :]
    return [*items, text]


def _unmarked(items: list[str], least: int) -> list[str]:
    """Drop the numbers or bullets if every item has its own, so that "1. FC Köln" among other names stays whole."""
    if len(items) < least or not items:
        return items
    for patterns in (map(_number, range(1, len(items) + 1)), [_BULLET] * len(items)):
        if all(marks := [pattern.match(item) for pattern, item in zip(patterns, items, strict=True)]):
            return [mark.string[mark.end() :] or mark.string for mark in marks if mark]
    return items
