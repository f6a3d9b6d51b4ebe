"""Answers a step that compares two earlier answers: dates, numbers, or whether they are the same.

Small models answer such steps at chance. The rules know English only, and leave any other step to the model.
"""

import re
from collections.abc import Sequence

from apex.agents.quantities import order_dates, order_numbers, order_spans, read_date
from apex.core import Passage
from apex.core.evidence import is_yes_or_no, mentions
from apex.core.scoring import normalize

_SAME = re.compile(r"(?:is|are|was|were|do|does|did|has|have)\b.*\b(?:same|identical|equal)\b", re.IGNORECASE)
_EARLY = frozenset({"earlier", "earliest", "first", "older", "oldest", "sooner"})
_LATE = frozenset({"later", "latest", "last", "younger", "youngest", "newer", "newest", "recent", "recently"})
_SMALL = frozenset({"smaller", "smallest", "fewer", "fewest", "less", "least", "lower", "lowest", "shorter"})
_LARGE = frozenset({"larger", "largest", "bigger", "more", "most", "higher", "highest", "longer", "taller", "greater"})
_CUES = _EARLY | _LATE | _SMALL | _LARGE
_OPENING = re.compile(r"(?:is|was|were|did|does|has|between|out of|of|given)\s+", re.IGNORECASE)
_OF_AGE = frozenset({"older", "oldest", "younger", "youngest"})
_THE_SAME = "(?:the same(?: year| date| day)?|identical|equal)"
_SAME_VALUES = re.compile(rf"\w+ X (?:and X {_THE_SAME}|{_THE_SAME} (?:as|to) X)\W*")
_NOT = re.compile(r"\b(?:not|never|neither|(?:less|least) (?:recent|old|young|new|early|late)\w*)\b|n't\b")
_OF_NATIONS = re.compile(r"\b(?:country|nation|nationality)\b")
_ASKS_FOR_MORE = re.compile(r"^(?:who|what|which|when|where|how)\b", re.IGNORECASE)
_ASKS_FOR_A_VALUE = re.compile(r"^(?:when|how)\b|\b(?:what|which)\b.*\b(?:year|date|number)s?\b", re.IGNORECASE)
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
    if _SAME.match(step):
        # In "Are Oslo and Bergen in the same country?", the two answers are not themselves what is compared.
        by_value = bracketed or _SAME_VALUES.fullmatch(f"{before}X{between}X{after}")
        return _sameness(first[1], second[1], step) if by_value and not first[2] and not _NOT.search(step) else None
    if not (joined := re.match(r",? (?:or|and) " if bracketed else r",? or ", between)):
        return None
    options = [first[1], second[1]]
    if bracketed:
        before, name = _split_off_name(before)
        options = [name, between[joined.end() :]]
    asking = f"{before} {after}"
    chosen = _is_first_chosen(first, second, _CUES.intersection(normalize(asking).split()))
    return None if chosen is None or _NOT.search(asking) else options[not chosen]


def answers_the_question(answer: str, question: str) -> bool:
    """Whether a comparison's answer is of the kind that the question asks for.

    It is not if the question asks who is older, and the plan's last step only says which year is earlier.
    """
    if is_yes_or_no(answer):
        return not _ASKS_FOR_MORE.search(question)
    return mentions(Passage("", "", question), answer) or bool(_ASKS_FOR_A_VALUE.search(question))


def _split_off_name(text: str) -> tuple[str, str]:
    """Split the text before the first bracket into the words that ask, and the name that the bracket tells of."""
    for mark in re.finditer(r"[,:?] | (?:out of|between) ", text):
        if _CUES.intersection(normalize(text[: mark.start()]).split()):
            return text[: mark.start()], text[mark.end() :]
    opening = _OPENING.match(text)
    return "", text[opening.end() :] if opening else text


def _sameness(first: str, second: str, step: str) -> str | None:
    """Return whether two answers are the same in the respect that the step names, or None if that cannot be told."""
    respect = "".join(re.findall(r"\bsame (year|date|day|month|decade|century|age|time)\b", step)[:1])
    if respect:
        parts = {"year": 1, "date": 3, "day": 3}.get(respect, 0)
        ours, theirs = read_date(first), read_date(second)
        if not parts or min(len(ours), len(theirs)) < parts:
            return None
        return "yes" if ours[:parts] == theirs[:parts] else "no"
    shorter, longer = sorted(map(normalize, (first, second)), key=len)
    demonym = _OF_NATIONS.search(step) and len(shorter) > 3 and longer.removeprefix(shorter) in _DEMONYM_ENDINGS
    return "yes" if shorter == longer or demonym else "no"


def _is_first_chosen(first: re.Match[str], second: re.Match[str], cues: frozenset[str]) -> bool | None:
    """Return whether the cues ask for the first of two values, or None if the values cannot be ordered by them."""
    in_time = cues & (_EARLY | _LATE)
    cues = in_time or cues
    low, high = bool(cues & (_EARLY | _SMALL)), bool(cues & (_LATE | _LARGE))
    if low == high or not in_time <= _OF_AGE and (first[2] or second[2]):
        return None
    if first[2] or second[2]:
        order = order_spans(first.groups(""), second.groups(""))
        low = low != bool(in_time)  # The older has the earlier date, but the longer span.
    else:
        order = (order_dates if in_time else order_numbers)(first[1], second[1])
    return (order < 0) == low if order else None
