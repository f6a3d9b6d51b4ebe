"""Says a step in other words, or changes what it asks, by the audit's templates."""

import re
from dataclasses import dataclass
from random import Random
from typing import Literal

from apex.analysis.audit.templates import RELATIONS, REWRITES, SWAPS
from apex.core.names import NAME
from apex.core.plan import REFERENCE

Templates = Literal["all", "design", "held_out"]
_HALVES = {"all": slice(None), "design": slice(0, None, 2), "held_out": slice(1, None, 2)}
_OPPOSITES = {a: b for pair in reversed(SWAPS) for a, b in (pair.split("/"), pair.split("/")[::-1])}
_SWAPPED = re.compile(rf"\b(?:{'|'.join(_OPPOSITES)})\b(?!')")


@dataclass(frozen=True)
class _Relation:
    pattern: re.Pattern[str]
    rewordings: list[str]
    wrong: list[str]


def _relations() -> list[_Relation]:
    """Return the relations, longest pattern first, so "Who wrote the screenplay of" is not taken for "Who wrote"."""
    rows = [[part.split(" / ") for part in row.split(" | ")] for row in RELATIONS]
    found = [
        _Relation(re.compile("(.+)".join(map(re.escape, wording.split("{}")))), rewordings, wrong)
        for usual, rewordings, wrong in rows
        for wording in usual
    ]
    return sorted(found, key=lambda relation: -len(relation.pattern.pattern))


_RELATIONS = _relations()


def _recognise(step: str) -> tuple[_Relation, str] | None:
    """Return the step's relation and subject, if known. A lower-case subject is only the rest of a longer question."""
    for relation in _RELATIONS:
        if (match := relation.pattern.fullmatch(step)) and not match[1][0].islower():
            return relation, match[1]
    return None


def reworded(step: str, templates: Templates, random: Random) -> str:
    """Return the step in other words, or unchanged if no template fits."""
    if known := _recognise(step):
        return random.choice(known[0].rewordings[_HALVES[templates]]).format(known[1])
    for pattern, *rewordings in REWRITES:
        if match := re.fullmatch(pattern, step.rstrip("?. "), re.IGNORECASE | re.DOTALL):
            text = match.expand(random.choice(rewordings[_HALVES[templates]]))
            return text[0].upper() + text[1:]
    return step


def with_wrong_relation(step: str, random: Random) -> str | None:
    """Return the step changed to ask for something else, or None if no template fits."""
    if known := _recognise(step):
        return random.choice(known[0].wrong).format(known[1])
    lowered = step[:1].lower() + step[1:]
    words = [word for word in _SWAPPED.finditer(lowered) if not (word.start() and word[0] in ("when", "where"))]
    if not words:
        return None
    word = random.choice(words)
    text = lowered[: word.start()] + _OPPOSITES[word[0]] + lowered[word.end() :]
    return text[0].upper() + text[1:] if step[0].isupper() else text


def entity(step: str, question: str = "") -> str | None:
    """Return the name that the step is about, if any. A lower-case name is known by its capitals in the question."""
    known = _recognise(step)
    if known and not REFERENCE.search(known[1]):
        return known[1]
    borrowed = (re.search(rf"\b{re.escape(name)}\b", step, re.IGNORECASE) for name in NAME.findall(question))
    names = [*NAME.findall(step), *(found[0] for found in borrowed if found)]
    return max((name for name in names if not name.isdigit()), key=len, default=None)
