"""Judges whether the passages that an episode found support its answer. The executor answers even where none does.

A question followed by its answer is a claim, and a natural language inference model says whether a text bears it out.
An answer is supported if every step's claim is borne out and the steps then bear out the answer, or else if the
passages bear out the answer directly. Such models take one name for a similar one, as John Doggett for Lloyd Doggett,
so the passages must also have the names that a question has.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from anyascii import anyascii

from apex.agents.comparing import compare
from apex.agents.excerpts import excerpts
from apex.agents.look_ups import compare_look_ups
from apex.core import Episode, Fact, Passage, StepResult, Vocabulary
from apex.core.evidence import mentions
from apex.core.names import NAME

_SURE = 0.5
"""The least chance of entailment that bears a claim out."""
_PLAUSIBLE = 0.05
"""The same for a step, where the text has its answer and a name that it asks about."""
_PASSAGES = 3
_QUALIFIER = re.compile(r"\([^()]*\)")
"""As in "Solaris (1972 film)", which a passage need not repeat."""
_PASSAGE_TOKENS = 96


class Entailment(Vocabulary, Protocol):
    """A natural language inference model, with its tokenizer."""

    def entailments(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Return, for each pair, the probability that the first text entails the second."""


class _Claim(NamedTuple):
    """A question with its answer, and the passages or the answered steps that should bear it out."""

    question: str
    answer: str
    doubt: str
    """What the user is told if they do not."""
    passages: Sequence[Passage] = ()
    steps: Sequence[StepResult] = ()
    is_step: bool = False
    """Whether it is a single hop, whose answer stands in a passage with a name that it asks about."""


def with_support(episodes: Sequence[Episode], model: Entailment) -> list[Episode]:
    """Return the episodes with `supported` set, and with `doubt` where that is False."""
    doubts = _first_doubts([list(_chain(episode)) for episode in episodes], model, _PLAUSIBLE)
    again = [i for i, episode in enumerate(episodes) if doubts[i] and _chain_differs(episode)]
    for i, doubt in zip(again, _first_doubts([[_direct(episodes[i])] for i in again], model, _SURE), strict=True):
        doubts[i] = doubt and doubts[i]
    return [replace(each, supported=not doubt, doubt=doubt) for each, doubt in zip(episodes, doubts, strict=True)]


def _answered(episode: Episode) -> list[StepResult]:
    return [step for step in episode.steps if not step.failed]


def _is_an_answer(episode: Episode) -> bool:
    """Whether the answer is not empty, not the question again, and not a number where a person is asked for."""
    words = _words(episode.answer)
    is_misfit = episode.question.lower().startswith("who ") and all(map(str.isdigit, words))
    return bool(words) and words != _words(episode.question) and not is_misfit


def _chain_differs(episode: Episode) -> bool:
    """Whether the steps say more than the question and its answer do."""
    return _is_an_answer(episode) and any(step.text != episode.question for step in _answered(episode))


def _direct(episode: Episode) -> _Claim:
    return _Claim(episode.question, episode.answer, "no passage that was found gives the answer", episode.passages)


def _chain(episode: Episode) -> Iterator[_Claim]:
    """Yield the claims that lead from the passages to the answer. A step that a rule proves makes none."""
    if not _is_an_answer(episode):
        yield _Claim(episode.question, "", "the executor gave no answer")
        return
    if not _chain_differs(episode):
        yield _direct(episode)
        return
    steps = _answered(episode)
    for position, step in enumerate(steps):
        earlier = steps[:position]
        if step.rounds:
            yield _Claim(
                step.text, step.answer, f'no passage that was found answers "{step.text}"', step.passages, is_step=True
            )
        elif compare(step.text, [each.answer for each in earlier]) != step.answer:
            yield _Claim(step.text, step.answer, f'the earlier steps do not answer "{step.text}"', steps=earlier)
    if compare_look_ups(episode.question, [Fact(step.text, step.answer) for step in steps]) != episode.answer:
        yield _Claim(episode.question, episode.answer, "the steps do not answer the question", steps=steps)


def _first_doubts(chains: Sequence[Sequence[_Claim]], model: Entailment, if_quoted: float) -> list[str]:
    """Return the doubt of each chain's first claim that is not borne out, or "" if all are.

    `if_quoted` is the least chance of entailment where the text has the answer and a name from the question.
    """
    doubts = [""] * len(chains)
    for depth in range(max(map(len, chains), default=0)):
        claims = {i: chain[depth] for i, chain in enumerate(chains) if depth < len(chain) and not doubts[i]}
        premises = dict(zip(claims, _premises(list(claims.values()), model), strict=True))
        pairs = {i: (premises[i], _statement(c.question, c.answer)) for i, c in claims.items() if premises[i]}
        chances = dict(zip(pairs, model.entailments(list(pairs.values())), strict=True))
        for i, claim in claims.items():
            if chances.get(i, 0.0) < (if_quoted if _is_quoted(claim, premises[i]) else _SURE):
                doubts[i] = claim.doubt
    return doubts


def _premises(claims: Sequence[_Claim], model: Entailment) -> list[str]:
    """Return the text that each claim is judged by: its steps, or the parts of its passages that bear on it."""
    chosen = [_closest(claim) for claim in claims]
    texts = [f"{p.title}: {p.text}" if p.title else p.text for passages in chosen for p in passages]
    queries = [f"{c.question} {c.answer}" for c, passages in zip(claims, chosen, strict=True) for _ in passages]
    parts = iter(excerpts(texts, queries, model, _PASSAGE_TOKENS))
    return [
        " ".join([*(next(parts) for _ in passages), *(_statement(step.text, step.answer) for step in claim.steps)])
        for claim, passages in zip(claims, chosen, strict=True)
    ]


def _closest(claim: _Claim) -> list[Passage]:
    """Return the few passages to read: those that have the answer, and then those with most of the question's words.

    A passage must have a name from the question or, beyond a single hop, be mentioned by one that has.
    """
    words = {passage: _words(f"{passage.title} {passage.text}") for passage in claim.passages}
    names, asked = _names(claim.question), _words(claim.question)
    naming = [passage for passage in words if any(name <= words[passage] for name in names)]
    if not claim.answer.strip() or not all(any(name <= words[passage] for passage in naming) for name in names):
        return []

    def closeness(passage: Passage) -> tuple[bool, int]:
        return _has(f"{passage.title} {passage.text}", claim.answer), len(asked & words[passage])

    def is_linked(passage: Passage) -> bool:
        title = _QUALIFIER.sub("", passage.title)
        return not claim.is_step and any(mentions(other, title) for other in naming)

    bearing = [passage for passage in words if not names or passage in naming or is_linked(passage)]
    return sorted(bearing, key=closeness, reverse=True)[:_PASSAGES]


def _names(question: str) -> list[set[str]]:
    """Return the words of each name in a question."""
    found = (part for name in NAME.findall(_QUALIFIER.sub(",", question)) for part in name.split(" and "))
    return [words - {"of", "the", "de"} for words in map(_words, found)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", anyascii(text).lower()))


def _statement(question: str, answer: str) -> str:
    asked = question.strip().rstrip("?")
    return f"{asked[:1].upper()}{asked[1:]}? {answer.strip().rstrip('.')}."


def _is_quoted(claim: _Claim, premise: str) -> bool:
    names = NAME.findall(claim.question)
    return _has(premise, claim.answer) and any(_has(premise, name) for name in names)


def _has(text: str, words: str) -> bool:
    return mentions(Passage("", "", text), words)
