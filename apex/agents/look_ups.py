"""Answers a question that compares two things from the steps that looked them up, so no step need compare.

The steps must name the two things, and ask what the question asks. Two dates of birth do not say who died first.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from apex.agents.comparing import SLOT, decide, is_readable, is_value, named_form
from apex.core import Fact, Passage
from apex.core.evidence import mentions
from apex.core.scoring import normalize

_JOINS = re.compile(r"\b(?:or|the same|out of|between)\b|^of\b", re.IGNORECASE)
"""Every form of a comparison has one of these words."""
_SPAN = r"live[ds]?(?=.* (?:longe|shorte|less))|last(?:ed)?(?= (?:longe|shorte|less))"
_FACTS = {
    "beginning": (
        r"born|birth\w*|(?:old|young|new)e(?:r|st)|c[ao]me|release\w*|publi(?:shed|cation)|found(?:ed|ing)|inception|"
        r"established|formed|created|built|launch\w*|open(?:ed)?|start(?:ed)?|beg[ia]n|premiered?|aired|" + _SPAN
    ),
    "end": rf"died?|death|end(?:ed)?|dissolved|closed?|{_SPAN}",
    "director": r"direct(?:ed|ors?)",
    "producer": r"produce(?:d|rs?)",
    "composer": r"compose(?:d|rs?)",
    "performer": r"perform(?:ed|ers?)|singers?|sang",
    "author": r"authors?|writers?|wrote|written",
    "father": r"fathers?",
    "mother": r"mothers?",
    "spouse": r"spouses?|wife|husband|married",
}
"""What a question and its look-ups must agree on. The words are in lower case, unlike those of a title."""
_MEASURES = {
    "population": r"population|people|inhabitants",
    "area": r"area",
    "height": r"height|elevation|high|tall(?:er|est)?",
    "length": r"length|long|(?:is|was)(?: the)? longe(?:r|st)",
    "capacity": r"capacity",
    "cost": r"costs?|budget",
}
"""A look-up may name one of these where the question only asks which is larger."""
_COUNTED = re.compile(r"\b(?:more|most|fewer|fewest|less|number of) (?!inhabitants)(children|[a-z]+s)\b")


@dataclass(frozen=True)
class _LookUp:
    """A chain of steps, each of which uses the answer of the one before."""

    questions: tuple[str, ...]
    answer: str


def compare_look_ups(question: str, facts: Sequence[Fact]) -> str | None:
    """Return the answer that the facts prove, or None to leave the question to the model."""
    look_ups, text = _look_ups(facts), question.strip().rstrip("?. ")
    if not (look_ups[1:] and all(is_value(each.answer) for each in look_ups) and is_readable(text)):
        return None
    readings = []
    word_ends = [word.end() for word in re.finditer(r"\S*[^\s,]", text)] if _JOINS.search(text) else []
    for i, j in combinations(word_ends, 2):
        if not (form := named_form(SLOT.join((text[:i], text[i:j], text[j:])))):
            continue
        names = form["first"], form["second"]
        leads = [_shared(names[0], each) - _shared(names[1], each) for each in look_ups]
        sides = [[each for each, lead in zip(look_ups, leads, strict=True) if lead * sign > 0] for sign in (1, -1)]
        if not all(leads) or len(sides[0]) != len(sides[1]):
            continue
        if all(map(_is_named, names, sides)) and _ask_the_same(text, sides):
            first, second = (tuple(each.answer for each in side) for side in sides)
            readings += [(sum(map(abs, leads)), answer)] if (answer := decide(form, first, second)) else []
    return max(readings)[1] if readings else None  # Where a name has "or" in it, the look-ups tell where it ends.


def _look_ups(facts: Sequence[Fact]) -> list[_LookUp]:
    """Return the chains that no later step continues. A step that joins chains is left out."""
    chains: list[_LookUp] = []
    continued: set[_LookUp] = set()
    for fact in facts:
        used = [c for c in chains if _mentions(fact.question, c.answer) and not _mentions(c.questions[0], c.answer)]
        if len(used) < 2:
            chains.append(_LookUp((*(used[0].questions if used else ()), fact.question), fact.answer))
            continued.update(used)
    return [chain for chain in chains if chain not in continued]


def _mentions(text: str, answer: str) -> bool:
    return mentions(Passage("", "", text), answer)


def _shared(name: str, look_up: _LookUp) -> int:
    """Count the words of a name that are in a look-up's first step."""
    return len({*normalize(name).split()} & {*normalize(look_up.questions[0]).split()})


def _is_named(name: str, look_ups: Sequence[_LookUp]) -> bool:
    """Whether the look-ups name each part of a name. One that they leave out may be a third thing."""
    parts = re.split(r",| and | or ", re.sub(r"\(.*?\)|^both [a-z ]+,", "", name))
    capitalised = (" ".join(word for word in part.split() if not word.islower()) or part for part in parts)
    return all(_shared(part, each) for part in capitalised if normalize(part) for each in look_ups)


def _ask_the_same(question: str, sides: Sequence[Sequence[_LookUp]]) -> bool:
    """Whether each side's steps ask what the question asks, and both ask for the same measure."""
    steps = [" ".join(text for each in side for text in each.questions) for side in sides]
    return _found(_MEASURES, steps[0]) == _found(_MEASURES, steps[1]) and all(
        _found(_FACTS, question) == _found(_FACTS, own)
        and _found(_MEASURES, question) <= _found(_MEASURES, own)
        and all(thing in own for thing in _COUNTED.findall(question))
        for own in steps
    )


def _found(topics: dict[str, str], text: str) -> set[str]:
    return {topic for topic, words in topics.items() if re.search(rf"\b(?:{words})\b", text)}
