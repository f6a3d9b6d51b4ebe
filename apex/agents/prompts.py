"""Prompt templates. Their wording is config, and this file sets the fields that each may use."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import ne
from string import Formatter

from apex.agents.excerpts import excerpts
from apex.core import Fact, Passage, Vocabulary
from apex.core.errors import InputError, require


def check_template(name: str, template: str, required: set[str], optional: frozenset[str] = frozenset()) -> None:
    """Refuse a template that is malformed, lacks a required field, or has an unknown one."""
    try:
        used = {field for _, field, _, _ in Formatter().parse(template) if field is not None}
    except ValueError as error:
        raise InputError(f"{name}: {error}; write a literal brace twice") from error
    allowed = ", ".join(f"{{{field}}}" for field in sorted(required | optional))
    require(used <= required | optional, f"{name} has an unknown field; it may use {allowed}")
    require(required <= used, f"{name} must contain " + " and ".join(f"{{{f}}}" for f in sorted(required - used)))


def render_facts(facts: Sequence[Fact]) -> str:
    """Return the facts as text, with a question and its answer on each line."""
    return "\n".join(f"{fact.question} {fact.answer}." for fact in facts)


def render_passages(
    rows: Sequence[Sequence[Passage]], vocabulary: Vocabulary, tokens: int, queries: Sequence[str] = ()
) -> list[tuple[list[str], int]]:
    """Return, for each row, its passages under their titles, and how many were cut.

    A passage of more than `tokens` tokens is cut to the part that bears on the row's query.
    """
    whole = [[f"{p.title}: {p.text}" if p.title else p.text for p in row] for row in rows]
    asked = [query for row, query in zip(rows, queries or [""] * len(rows), strict=True) for _ in row]
    cut = iter(excerpts([text for row in whole for text in row], asked, vocabulary, tokens))
    shown = [[next(cut) for _ in row] for row in whole]
    return [(texts, sum(map(ne, texts, row))) for texts, row in zip(shown, whole, strict=True)]


@dataclass(frozen=True)
class ExecutorPrompts:
    """The templates of the executor's prompts."""

    recall: str
    """Answer `{step}` from `{facts}`, or give `no_answer`."""
    read: str
    """Answer `{step}` from `{passages}`, or give `no_answer`."""
    answer: str
    """Answer `{step}` from `{passages}` in the last round, whatever they hold."""
    rewrite: str
    """Write a new query for `{step}`. It may use `{question}`, `{facts}`, the last `{query}` and seen `{titles}`."""
    compose: str
    """Answer `{question}` from `{facts}`."""
    closed_book: str
    """Answer `{step}` with no evidence."""
    no_answer: str
    """The whole reply by which the model declines."""
    pooled: str = ""
    """Answer `{question}` from `{facts}` and `{passages}`. With `question_passages`, it replaces `compose`."""

    def __post_init__(self) -> None:
        check_template("recall", self.recall, {"step", "facts"})
        check_template("read", self.read, {"step", "passages"})
        check_template("answer", self.answer, {"step", "passages"})
        check_template("rewrite", self.rewrite, {"step"}, frozenset({"question", "facts", "query", "titles"}))
        check_template("compose", self.compose, {"question", "facts"})
        check_template("closed_book", self.closed_book, {"step"})
        if self.pooled:
            check_template("pooled", self.pooled, {"question", "facts", "passages"})
        require(self.no_answer.strip(), "no_answer must not be empty")
