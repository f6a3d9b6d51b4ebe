"""Answers a step that compares two earlier answers: dates, numbers, or whether they are the same.

Small models answer such steps at chance. The rules know English only, and leave any other step to the model.
"""

import calendar
import re
from collections.abc import Sequence
from datetime import date

from apex.core.scoring import normalize

_SAME = re.compile(r"(?:is|are|was|were|do|does|did|has|have)\b.*\b(?:same|identical|equal)\b", re.IGNORECASE)
_EARLY = frozenset({"earlier", "earliest", "first", "older", "oldest", "sooner"})
_LATE = frozenset({"later", "latest", "last", "younger", "youngest", "newer", "newest", "recent", "recently"})
_SMALL = frozenset({"smaller", "smallest", "fewer", "fewest", "less", "least", "lower", "lowest", "shorter"})
_LARGE = frozenset({"larger", "largest", "bigger", "more", "most", "higher", "highest", "longer", "taller", "greater"})
_CUES = _EARLY | _LATE | _SMALL | _LARGE
_OPENING = re.compile(r"(?:is|was|were|did|does|has|between|out of|of|given)\s+", re.IGNORECASE)
_MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_name) if name}
_SCALES = {"thousand": 1e3, "million": 1e6, "billion": 1e9}
_DEMONYM_ENDINGS = ("n", "an", "ian", "i", "ese")


def compare(step: str, answers: Sequence[str]) -> str | None:
    """Return the answer to a step that compares two of the earlier `answers`, or None if it is not such a step.

    The step has the answers themselves, as in "Which is earlier, 1950 or 1961?", or has each in brackets after the name
    that it tells of, as in "Who is older, Ann (1950) or Bo (1961)?". Two dates in one bracket stand for their span.
    """
    known = "|".join(map(re.escape, sorted(filter(str.strip, set(answers)), key=len, reverse=True)))
    bracketed = list(re.finditer(rf" \(({known})(?:, ({known}))?\)(?! \()", step))
    found = bracketed or list(re.finditer(rf"(?<!\w)({known})()(?!\w)", step))
    if not known or len(found) != 2:
        return None
    first, second = found
    before, between, after = step[: first.start()], step[first.end() : second.start()], step[second.end() :]
    # In "Are Oslo and Bergen in the same country?", the two answers are not themselves what is compared.
    by_value = bracketed or not re.search(r"\bsame (?!as\b|year\b)\w", step)
    if _SAME.match(step) and by_value and not first[2]:
        return "yes" if _are_same(first[1], second[1], "same year" in step) else "no"
    if not (joined := re.match(r",? (?:or|and) " if bracketed else r",? or ", between)):
        return None
    options = [first[1], second[1]]
    if bracketed:
        before, name = _split_off_name(before)
        options = [name, between[joined.end() :]]
    cues = _CUES.intersection(normalize(f"{before} {after}").split())
    in_time = cues & (_EARLY | _LATE)
    cues = in_time or cues
    values = [_span(*each.groups()) if each[2] else (_day if in_time else _number)(each[1]) for each in found]
    low, high = bool(cues & (_EARLY | _SMALL)), bool(cues & (_LATE | _LARGE))
    if values[0] is None or values[1] is None or low == high or values[0] == values[1]:
        return None
    return options[(values[0] < values[1]) != low]


def _split_off_name(text: str) -> tuple[str, str]:
    """Split the text before the first bracket into the words that ask, and the name that the bracket tells of."""
    for mark in re.finditer(r"[,:?] | (?:out of|between) ", text):
        if _CUES.intersection(normalize(text[: mark.start()]).split()):
            return text[: mark.start()], text[mark.end() :]
    opening = _OPENING.match(text)
    return "", text[opening.end() :] if opening else text


def _are_same(first: str, second: str, by_year: bool) -> bool:
    if by_year and all(years := [_year(first), _year(second)]):
        return years[0] == years[1]
    shorter, longer = sorted(map(normalize, (first, second)), key=len)
    return shorter == longer or (len(shorter) > 3 and longer.removeprefix(shorter) in _DEMONYM_ENDINGS)


def _year(text: str) -> int | None:
    found = re.search(r"(?<![\d,.])[1-9]\d{2,3}(?!\d|[,.]\d)", text)
    return int(found[0]) if found and not re.search(r"\bBCE?\b", text) else None


def _day(text: str) -> float | None:
    """Return a date as a number of days. One without its month or its day stands for the first of those."""
    if not (year := _year(text)):
        return None
    month = next((_MONTHS[word] for word in normalize(text).split() if word in _MONTHS), 0)
    day = re.search(r"(?<!\d)\d{1,2}(?!\d)", text) if month else None
    if written := re.search(r"\d{4}-(0[1-9]|1[0-2])-(\d\d)", text):
        return date(year, int(written[1]), 1).toordinal() + int(written[2])
    return date(year, month or 1, 1).toordinal() + (int(day[0]) if day else 1)


def _span(start: str, end: str) -> float | None:
    first, last = _day(start), _day(end)
    return None if first is None or last is None else abs(last - first)


def _number(text: str) -> float | None:
    found = re.search(r"(-?\d[\d,]*(?:\.\d+)?) ?(\w*)", text)
    return float(found[1].replace(",", "")) * _SCALES.get(found[2].lower(), 1) if found else None
