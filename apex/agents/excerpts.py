"""Shortens a long passage to its opening and the sentences that bear on a query."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache

import regex

from apex.core import Vocabulary

_GAP = " ... "
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)[\"')\]]*\s+(?![a-z])|[。！？।]\s*|\n\s*")
"""A full stop after an initial, or after a title such as Dr. or St., ends no sentence."""
_WORD = regex.compile(r"[\p{Ideographic}\p{Hiragana}\p{Line_Break=Complex_Context}]|[\w--\p{Ideographic}]+", regex.V1)
"""In a script without spaces, each character stands for a word."""
_ENDING = re.compile(r"(?<=\w\w)(?:ing|ed|e?s|e)$")
_STEM_LETTERS = 5
_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an the of in on at to for from by with as and or is are was were be been has have had do does did "
        "who whom whose what which when where why how that this it its s",
    )
)
_RELATED = (
    "born birth birthplace native",
    "die death killed assassinated murdered executed",
    "buried burial interred tomb grave",
    "spouse husband wife married marriage widow",
    "father mother parent child children son daughter",
    "sibling brother sister",
    "award prize won medal inducted",
    "study studied educated graduated attended",
    "write wrote written author",
    "found founder established formed",
)
"""Words that count as one, since a question asks in one of them for what a passage tells in another."""
_TITLE_WEIGHT = 0.1
"""The weight of a word of the first sentence, which has the title. Every sentence is about that, said or not."""
_NEXT_WEIGHT = 0.15
"""The share of a sentence's score that goes to the next, which may say "he" or "it" for what was named."""
_LEAD_WEIGHT = 2.0
"""The score that sentence n gets, over n, for its place: a passage gives its main facts first."""


def excerpts(texts: Sequence[str], queries: Sequence[str], vocabulary: Vocabulary, tokens: int) -> list[str]:
    """Return each text whole if it has at most `tokens` tokens, and else the part that bears on its query."""
    distinct = list(dict.fromkeys(texts))
    heads = dict(zip(distinct, vocabulary.clip(distinct, tokens), strict=True))
    cases = list(zip(texts, queries, strict=True))
    chosen = {case: _choose(*case, len(heads[case[0]])) for case in dict.fromkeys(cases) if heads[case[0]] != case[0]}
    shown: dict[tuple[str, str], str] = {}
    while chosen:  # They were chosen by their length in characters, so the least useful may have to go.
        drafts = [_joined(case[0], spans) for case, spans in chosen.items()]
        clipped = dict(zip(chosen, vocabulary.clip(drafts, tokens), strict=True))
        shown |= clipped
        chosen = {
            case: spans[:-1]
            for (case, spans), draft in zip(chosen.items(), drafts, strict=True)
            if clipped[case] != draft and len(spans) > 1
        }
    return [shown.get(case, case[0]) for case in cases]


def _choose(text: str, query: str, room: int) -> list[tuple[int, int]]:
    """Return the spans of the sentences that fill `room` characters: the first, and then the most useful first."""
    spans = _sentences(text, max(room // 2 - len(_GAP), 1))
    scores = _scores([text[start:end] for start, end in spans], query)
    chosen: list[tuple[int, int]] = []
    for position in [0, *sorted(range(1, len(spans)), key=lambda at: -scores[at])]:
        start, end = spans[position]
        if end - start <= room or not chosen:
            chosen.append(spans[position])
            room -= end - start
    return chosen


def _sentences(text: str, longest: int) -> list[tuple[int, int]]:
    """Return the spans of the sentences. One of more than `longest` characters is split, at spaces if it has any."""
    spans, start = [], 0
    for end in [*(mark.end() for mark in _SENTENCE_END.finditer(text)), len(text)]:
        while start < end:
            limit = start + longest
            stop = end if end <= limit else text.rfind(" ", start, limit) + 1 or limit
            spans.append((start, stop))
            start = stop
    return spans


def _scores(sentences: Sequence[str], query: str) -> list[float]:
    """Score each sentence by the query's words in it. A word counts for more, the fewer sentences have it."""
    wanted = _terms(query)
    matches = [_terms(sentence) & wanted for sentence in sentences]
    counts = Counter(term for terms in matches for term in terms)
    weights = {term: math.log(1 + len(sentences) / count) for term, count in counts.items()}
    for term in matches[0]:
        weights[term] *= _TITLE_WEIGHT
    matched = [math.fsum(weights[term] for term in terms) for terms in matches]
    return [
        score + _NEXT_WEIGHT * matched[max(at - 1, 0)] + _LEAD_WEIGHT / (at + 1) for at, score in enumerate(matched)
    ]


def _terms(text: str) -> set[str]:
    stems = (_stem(word) for word in _WORD.findall(text.casefold()) if word not in _FUNCTION_WORDS)
    return {_related().get(stem, stem) for stem in stems}


@cache
def _related() -> dict[str, str]:
    return {_stem(word): group for group in _RELATED for word in group.split()}


@lru_cache(maxsize=65536)
def _stem(word: str) -> str:
    return word if word.isdigit() else _ENDING.sub("", word)[:_STEM_LETTERS]


def _joined(text: str, spans: Sequence[tuple[int, int]]) -> str:
    """Return the spans' text in its own order, with a mark wherever something is left out between them."""
    joined, reached = "", 0
    for start, end in sorted(spans):
        joined = (joined if start == reached else joined.rstrip() + _GAP) + text[start:end]
        reached = end
    return joined.rstrip()
