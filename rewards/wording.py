"""Rules that compare the wording of two English steps. They know grammar, and no particular relation.

Each gives a factor from 0 to 1. They catch faults that an inference model passes as "no contradiction".
"""

import re
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache

from apex.core.names import NAME
from apex.core.plan import REFERENCE

FAULT_FACTOR = 0.3
"""The factor for a step that has one clear fault."""
_FURTHER_NAMES, _DROPPED_NAMES = 0.7, 0.5
"""The least factors for a step that only adds names to its gold step's, and for one that only drops some."""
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
_TIME = re.compile(
    r"\b(?:when|years?|\w*dates?|\w*days?|time\w*|months?|century|decade|era|period|season|point|long)\b", re.IGNORECASE
)
"""A step that asks for a time has one of these words, wherever its question word stands."""
_QUESTION_WORD = re.compile(r"\b(?:who|what|which|when|where|why|how)\b", re.IGNORECASE)
_SECOND_QUESTION = re.compile(rf"(?:\b(?:and|or) |[?;] ?){_QUESTION_WORD.pattern}", re.IGNORECASE)
_ABBREVIATION = re.compile(r"\b[A-Z]{2,4}\b")
_TURNED = re.compile(r"^X\b|\b(?:by|has|have|had)\b|['’]s\b", re.IGNORECASE)
"""Forms that move the subject and keep the meaning: a subject put first, a passive, or a possessive."""
_ENDING = re.compile(r"(?:s|e?d|e)$")
_ATTACHED = re.compile(r"(?=\b(\w+) (?:of|or|and)\b|(?:['’]s|\bor|\band) (\w+))")


@lru_cache(maxsize=65536)
def masked(step: str) -> str:
    """Return the step as a capitalised question, with X for each name and reference."""
    text = NAME.sub("X", REFERENCE.sub("X", step)).rstrip("?. ")
    return f"{text[:1].upper()}{text[1:]}?"


@lru_cache(maxsize=65536)
def masked_alike(step: str, gold: str) -> tuple[str, str]:
    """Mask both steps. A name that one of them capitalises is masked in the other too, however it is written there."""
    names = sorted({*NAME.findall(step), *NAME.findall(gold)}, key=lambda name: (-len(name), name))
    known = re.compile(rf"\b(?:{'|'.join(map(re.escape, names)) or 'X'})\b", re.IGNORECASE)
    return masked(known.sub("X", step)), masked(known.sub("X", gold))


@lru_cache(maxsize=65536)
def overlap(step: str, gold: str) -> float:
    """Return the share of their words that the two have in the same order."""
    return SequenceMatcher(None, _WORD.findall(step.casefold()), _WORD.findall(gold.casefold())).ratio()


def replaces_a_word(step: str, gold: str) -> bool:
    """Whether the step asks for another kind of answer, or drops a word of its gold step and has new content."""
    ours, theirs = ({*_WORD.findall(_QUESTION_WORD.sub("", text).casefold())} for text in (step, gold))
    return asks_agree(step, gold) < 1 or bool(theirs - ours and ours - theirs - _GRAMMAR)


def names_agree(step: str, gold: str, question: str) -> float:
    """Return the share of the words in either step's names that both have. The question's capitals mark names too.

    Only a name in the place of another counts in full. A step loses less if it only adds names, or only drops them.
    """
    step, gold = _abbreviated(step, gold), _abbreviated(gold, step)
    (ours, our_names), (theirs, their_names) = _words(step), _words(gold)
    names = our_names | their_names | _words(question)[1] & (ours | theirs)
    both = {name for name in names if _spells(step, name) and _spells(gold, name)} | names & ours & theirs
    share = len(both) / len(names) if names else 1.0
    if not (names & theirs) - both:
        return max(share, _FURTHER_NAMES)
    return share if our_names - both else max(share, _DROPPED_NAMES)


def _spells(step: str, name: str) -> bool:
    """Whether the step has this word of a name, with any ending, and written apart or run together."""
    return len(name) > 3 and name.removesuffix("s") in "".join(_WORD.findall(step.casefold()))


def _abbreviated(step: str, other: str) -> str:
    """Return the step with the other's abbreviation, such as US, in the place of the words that it stands for."""
    for short in _ABBREVIATION.findall(other):
        step = re.sub(r"\b" + r"\w+ ".join(short) + r"\w+", short, step, count=1, flags=re.IGNORECASE)
    return step


@lru_cache(maxsize=65536)
def asks_agree(step: str, gold: str) -> float:
    """Return `FAULT_FACTOR` if the two ask for different kinds of answer (time, name, count, reason), and else 1."""
    is_timeless = any(
        _ASKS[0].match(ours) and not _TIME.search(theirs) for ours, theirs in ((step, gold), (gold, step))
    )
    kinds = sum(any(map(start.match, (step, gold))) for start in _ASKS)
    return FAULT_FACTOR if is_timeless or kinds > 1 else 1.0


@lru_cache(maxsize=65536)
def faces_same_way(step: str, gold: str) -> float:
    """Return `FAULT_FACTOR` if the step turns the relation round, as from "Who owns X?" to "What does X own?"."""
    texts = masked_alike(step, gold)
    words = (_WORD.findall(text.casefold()) for text in texts)
    ours, theirs = ([_ENDING.sub("", w) for w in own if w == "x" or w not in _GRAMMAR] for own in words)
    if sorted(ours) != sorted(theirs) or ours.count("x") != 1 or any(map(_TURNED.search, texts)):
        return 1.0
    return FAULT_FACTOR if (ours[0] == "x") != (theirs[0] == "x") and len(ours) <= 3 else 1.0


@lru_cache(maxsize=65536)
def asks_no_more(step: str, gold: str) -> float:
    """Return a factor below 1 for a step that asks more than its gold step.

    That is a second question; the gold step with a word added ("the father of X", "wrote or read"); and, by degrees,
    many more words than the gold step has.
    """
    step, gold = masked_alike(step, gold)
    ours, theirs = _content(step), _content(gold)
    attached = {word for found in _ATTACHED.findall(step.casefold()) for word in found if word}
    keeps_gold = theirs <= ours and overlap(step, gold) > 0.6
    hung_on = keeps_gold and any((ours - theirs)[_stem(word)] for word in attached)
    second = all(len(form.findall(step)) > len(form.findall(gold)) for form in (_QUESTION_WORD, _SECOND_QUESTION))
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
    return word.removesuffix("s")[:4]
