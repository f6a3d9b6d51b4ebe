"""A plain table of questions and answers, with columns for any other labels. Mapped records are parsed here too."""

import re

from apex.core import Example, GoldStep, Passage, Plan
from apex.core.evidence import mentions
from apex.io.reading import Record
from envs.datasets.layouts.common import EVIDENCE, QUESTIONS, answers, identifier, is_list, one_or_many
from envs.datasets.layouts.musique import scoring, step_text
from envs.datasets.layouts.typed_lists import listed_steps, split_names, split_steps, split_values
from envs.datasets.passages import TEXTS

FIELDS = (
    "id", "question", "answer", "aliases", "kind", "scoring",
    "plan", "step_answers", "step_titles", "titles", "texts", "supporting", "supporting_titles",
)  # fmt: skip
_PLANS = ("plan", "decomposition", "question_decomposition")
_PASSAGES = ("texts", "context", "passages", "passage", "paragraphs")
_TEXTS = (*TEXTS, "fact")
_HOP_MARK = re.compile(r"^<\d+-hop>\s*")
"""Ragas puts this before each context of a multi-hop question."""


def recognises(record: Record) -> bool:
    """Whether the record has a question under any of its usual names."""
    return record.first(*QUESTIONS) in record.fields


def parse(record: Record, number: str) -> Example:
    """Return the question with whichever labels the row has."""
    question = record.text(record.first(*QUESTIONS))
    passages, flags = _passages(record, record.first(*_PASSAGES))
    marked = [p for p, flag in zip(passages, flags, strict=True) if record.as_flag("supporting", flag)]
    evidence, _ = _passages(record, record.first(*EVIDENCE))
    marked += evidence
    passages += [passage for passage in evidence if passage not in passages]

    def titled(title: str) -> list[Passage]:
        return [passage for passage in passages if passage.title == title] or [Passage.of(title, "")] if title else []

    named = one_or_many(record, "supporting_titles")
    if isinstance(record.value("supporting_titles"), str) and not any(p.title in named for p in passages):
        named = split_names(named[0])
    marked += [passage for title in named for passage in titled(title)]
    plan = list(map(step_text, _plan(record, record.first(*_PLANS))))
    labels = zip(*(_beside(record, key, len(plan), "step") for key in ("step_answers", "step_titles")), strict=True)
    steps = [
        GoldStep(answer, evidence=tuple(titled(title) or (p for p in marked if answer and mentions(p, answer))))
        for answer, title in labels
    ]
    return Example(
        id=identifier(record, number),
        question=question,
        answers=answers(record),
        plan=Plan(tuple(plan)) or None,
        steps=tuple(steps),
        supports=tuple(dict.fromkeys([*marked, *(passage for step in steps for passage in step.evidence)])),
        passages=tuple(passage for passage in passages if passage.text),
        scoring=scoring(record),
        kind=record.text(record.first("kind", "type", "question_type"), ""),
    )


def _plan(record: Record, key: str) -> list[str]:
    return listed_steps(record.texts(key)) if is_list(record, key) else split_steps(record.text(key, ""))


def _passages(record: Record, key: str) -> tuple[list[Passage], list[str]]:
    """Return the passages under `key`, and for each the text that says whether it is evidence."""
    if not record.item_keys(key).isdisjoint(_TEXTS):
        given = record.value(key)
        one = isinstance(given, dict) and not all(isinstance(column, list) for column in given.values())
        rows = [record.child(key)] if one else record.children(key)
        found = [Passage.of(row.text("title", ""), row.prose(row.first(*_TEXTS))) for row in rows]
        return found, [row.text(row.first("supporting", "is_supporting"), "") for row in rows]
    if record.item_keys(key):
        raise record.error(key, "holds objects with no `text`; give the path of their text as data.fields.texts=PATH")
    texts = [_HOP_MARK.sub("", text) for text in one_or_many(record, key)]
    if key in EVIDENCE:
        return [Passage.of("", text) for text in texts if text], []
    titles = _beside(record, record.first("titles", "title"), len(texts), "text") if texts else []
    return list(map(Passage.of, titles, texts)), _beside(record, "supporting", len(texts), "text")


def _beside(record: Record, key: str, count: int, each: str) -> list[str]:
    """Return a column's value for each of `count` steps or texts, or blanks if the column is absent."""
    found = one_or_many(record, key) or [""] * count
    if len(found) == 1 < count and not is_list(record, key):
        found = split_values(found[0], count)
    if len(found) != count:
        raise record.error(key, f"has {len(found)} values, and there are {count} {each}s; give one for each {each}")
    return found
