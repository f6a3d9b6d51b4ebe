"""Pairs the rows of a predictions file with gold questions: by id, by the question's text, or by position."""

import logging
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path

from apex.core import Example, InputError
from apex.core.errors import require
from apex.core.scoring import normalize
from apex.io.reading import ID_COLUMNS, Record, by_id

log = logging.getLogger(__name__)
_QUESTIONS = ("question", "query", "question_text", "user_input", "input")
_GOLD_COPIES = ("answers", "golden_answers", "gold_answers", "gold_answer", "ground_truth", "gold")


def pair(records: Sequence[Record], examples: Sequence[Example], path: Path) -> dict[str, Record]:
    """Return the records by the ids of the questions that they answer. One that answers none keeps a key of its own."""
    asked = {example.id: _wording(example.question) for example in examples}
    known = set(asked.values())
    if records and not any(key in record for record in records for key in ID_COLUMNS):
        if all(_question(record) in known for record in records) and len(records) <= len(asked):
            return _by_question({record.place: record for record in records}, asked)
        return _by_question(_by_row(records, examples, path), asked)
    keyed = dict(by_id(records))
    if list(asked) == [str(number) for number in range(1, len(asked) + 1)]:  # Row numbers, and so no true ids.
        keyed = _by_question(keyed, asked)
        if "0" in keyed and str(len(asked)) not in keyed:
            raise InputError(
                f"{keyed['0'].place}: the ids count from 0, and the gold file's rows from 1; give both files the same "
                "ids, or remove these to pair by row"
            )
    differing = [key for key, record in keyed.items() if key in asked and _question(record) not in ("", asked[key])]
    for key in differing:
        require(
            _question(keyed[key]) not in known,
            f"{keyed[key].place}: the gold file has this question under another id than {key!r}; fix the ids, or "
            "remove them to pair by question",
        )
    if differing:
        place = keyed[differing[0]].place
        log.warning("%d predictions have another question than the gold one of their id, as %s", len(differing), place)
    return keyed


def _by_question(keyed: dict[str, Record], asked: dict[str, str]) -> dict[str, Record]:
    """Move each record that has a gold question's text to that question's id. Repeats are taken in order."""
    paired = {key: record for key, record in keyed.items() if asked.get(key) == _question(record)}
    free = defaultdict[str, deque[str]](deque)
    for key, wording in asked.items():
        if key not in paired:
            free[wording].append(key)
    others = {}
    for key, record in [(key, record) for key, record in keyed.items() if key not in paired]:
        if ids := free[_question(record)]:
            paired[ids.popleft()] = record
        else:
            others[key] = record
    return paired | {record.place if key in paired else key: record for key, record in others.items()}


def _by_row(records: Sequence[Record], examples: Sequence[Example], path: Path) -> dict[str, Record]:
    """Pair the rows in order. A row's copy of its gold answers, if it has one, must not belong to another question."""
    require(
        len(records) == len(examples),
        f"{path}: has {len(records)} predictions with no `id`, for {len(examples)} questions, so they cannot be paired "
        "by row; give each its `id` or its `question`",
    )
    answers = [set(map(normalize, example.answers)) for example in examples]
    every = set[str]().union(*answers)
    for record, own in zip(records, answers, strict=True):
        value = record.value(key := record.first(*_GOLD_COPIES))
        copy = {normalize(text) for text in (value if isinstance(value, list) else [value]) if isinstance(text, str)}
        if copy & every and not copy & own and not _question(record):
            raise record.error(key, "is another row's gold, so the order differs; give each row its `id` or `question`")
    log.info("the predictions have no ids, and are paired with the questions by row")
    return {example.id: record for example, record in zip(examples, records, strict=True)}


def _question(record: Record) -> str:
    value = record.fields.get(record.first(*_QUESTIONS))
    return _wording(value) if isinstance(value, str) else ""


def _wording(question: str) -> str:
    return " ".join(question.casefold().split()).rstrip("?？ ") or question
