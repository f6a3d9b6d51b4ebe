"""Rules that compare the wording of two English steps. They know grammar, and no particular relation.

Each gives a factor from 0 to 1. They catch faults that an inference model passes as "no contradiction".
"""

import re
from collections import Counter
from functools import lru_cache

from apex.core.names import NAME
from apex.core.plan import REFERENCE

FAULT_FACTOR = 0.3
"""The factor for a step that has one clear fault."""
_SPARE_WORDS = 3
"""How many more content words than its gold step a rewording may have."""

_WORD = re.compile(r"\w+")
_GRAMMAR = frozenset(
    _WORD.findall(
        "a an the of in on at to for from by with as into is are was were be been do does did has have had who whom "
        "whose what which when where why how x s and or that this it its"
    )
)
_KINDS = frozenset(_WORD.findall("name kind type one person group place city town state country year date time"))
"""Words that say what sort of thing something is, which a rewording adds freely."""
_WHICH = r"(?:(?:in|on|at|during) )?(?:what|which)"
_ASKS = [
    re.compile(rf"(?:{start})\b", re.IGNORECASE)
    for start in (
        rf"when|{_WHICH} (?:year|date|time|day|month)",
        rf"who|whom|where|{_WHICH} (?:person|place|city|town|country)",  # Who and where can both ask for an employer.
        "how many|how much",
        "why",
    )
]
_SECOND_QUESTION = re.compile(r"(?:\b(?:and|or) |[?;] ?)(?:who|what|which|when|where|why|how)\b", re.IGNORECASE)
_ATTACHED = re.compile(r"(?=\b(\w+) (?:of|or|and)\b|(?:['’]s|\bor|\band) (\w+))")


@lru_cache(maxsize=65536)
def masked(step: str) -> str:
    """Return the step as a capitalised question, with X for each name and reference."""
    text = NAME.sub("X", REFERENCE.sub("X", step)).rstrip("?. ")
    return f"{text[:1].upper()}{text[1:]}?"


def names_agree(step: str, gold: str, question: str) -> float:
    """Return the share of the words in either step's names that both have. The question's capitals mark names too."""
    (ours, our_names), (theirs, their_names) = _words(step), _words(gold)
    names = our_names | their_names | _words(question)[1] & (ours | theirs)
    return len(names & ours & theirs) / len(names) if names else 1.0


@lru_cache(maxsize=65536)
def asks_agree(step: str, gold: str) -> float:
    """Return `FAULT_FACTOR` if the two ask for different kinds of answer (time, name, count, reason), and else 1."""
    return FAULT_FACTOR if sum(any(map(start.match, (step, gold))) for start in _ASKS) > 1 else 1.0


@lru_cache(maxsize=65536)
def asks_no_more(step: str, gold: str) -> float:
    """Return a factor below 1 for a step that asks more than its gold step.

    That is a second question; the gold step with a word added ("the father of X", "wrote or read"); and, by degrees,
    many more words than the gold step has.
    """
    ours, theirs = _content(masked(step)), _content(masked(gold))
    attached = {word for found in _ATTACHED.findall(masked(step).casefold()) for word in found if word}
    hung_on = theirs <= ours and any((ours - theirs)[_stem(word)] for word in attached)
    second = len(_SECOND_QUESTION.findall(step)) > len(_SECOND_QUESTION.findall(gold))
    return (FAULT_FACTOR if hung_on or second else 1.0) * 0.7 ** max(0, ours.total() - theirs.total() - _SPARE_WORDS)


@lru_cache(maxsize=65536)
def _words(step: str) -> tuple[frozenset[str], frozenset[str]]:
    """Return all of the step's words, and those that are in names."""
    text = REFERENCE.sub("", step)
    named = frozenset(_WORD.findall(" ".join(NAME.findall(text)).casefold())) - _GRAMMAR
    return frozenset(_WORD.findall(text.casefold())), named


@lru_cache(maxsize=65536)
def _content(text: str) -> Counter[str]:
    return Counter(_stem(word) for word in _WORD.findall(text.casefold()) if word not in _GRAMMAR | _KINDS)


def _stem(word: str) -> str:
    return word[:4]
