"""Says whether the passages that an episode found support its answer. The executor answers even where none does."""

import re

from apex.core import Episode, Passage
from apex.core.evidence import is_yes_or_no, mentions
from apex.core.names import NAME

_WORD = re.compile(r"\w{2,}|[^\W\x00-\u024f]")
"""A word of two letters or more, or a letter of another script than the Latin."""
_GRAMMAR = frozenset(
    _WORD.findall(
        "what which when where who whom whose how why name tell me that it its the an and or of in on at to by for "
        "from with as is are was were be do does did has have had"
    )
)


def missing_support(episode: Episode) -> str:
    """Return why the episode's passages do not support its answer, or "" if they do.

    A passage supports an answer if it mentions the answer and is about what was asked. The answer is supported if that
    holds for the question itself, or for every step that searched.
    """
    if not episode.answer.strip():
        return "the executor gave no answer"
    if any(_supports(passage, episode.question, episode.answer) for passage in episode.passages):
        return ""
    searched = [step for step in episode.steps if step.rounds and not step.failed]
    for step in searched:
        if not any(_supports(passage, step.text, step.answer) for passage in step.passages):
            return f'no passage that was found answers "{step.text}"'
    derived = episode.answer in (step.answer for step in episode.steps) or is_yes_or_no(episode.answer)
    found = searched and (derived or any(mentions(passage, episode.answer) for passage in episode.passages))
    return "" if found else "no passage that was found has the answer"


def _supports(passage: Passage, question: str, answer: str) -> bool:
    """Whether the passage has the answer and a name from the question or, if that has none, most of its words."""
    whole = Passage("", "", f"{passage.title} {passage.text}")
    if not is_yes_or_no(answer) and not mentions(whole, answer):
        return False
    if names := NAME.findall(question):
        return any(mentions(whole, name) for name in names)
    words = set(_WORD.findall(question.casefold())) - _GRAMMAR
    return 2 * sum(mentions(whole, word) for word in words) > len(words)
