"""The fields that every layout has under one name or another."""

import re
from collections.abc import Iterator

from apex.core import Example, Passage, exact_match
from apex.core.scoring import normalize
from apex.io.reading import ID_COLUMNS, Formatted, Record
from envs.datasets.layouts.typed_lists import split_names

QUESTIONS = ("question", "questions", "query", "question_text", "user_input", "input")
_GOLD = (
    "golden_answers", "golden_answer", "gold_answer", "gold_answers", "ground_truth", "ground_truths",
    "reference_answer", "reference_answers",
)  # fmt: skip
_OTHER_ANSWERS = ("answer_text", "expected_answer", "correct_answer", "expected_output", "reference")
"""Beside a usual name, these may hold something else, such as a source or an option's letter."""
ANSWERS = ("answer", "answers", *_GOLD, *_OTHER_ANSWERS)
EVIDENCE = ("reference_contexts", "evidence_list")
"""The names of a list of passages that are all evidence."""
_ALIAS_MARK = "<|answer_split|>"
ALIASES = ("answer_aliases", "aliases", "alias")
_TABLE_LABELS = ("plan", "decomposition", "step_answers", "texts", "passages", "supporting_titles", *EVIDENCE)
_BOOLEANS = {"true": "yes", "false": "no"}


def has_table_labels(record: Record) -> bool:
    """Whether the record has columns that only the plain table layout reads."""
    return any(key in record for key in _TABLE_LABELS)


def identifier(record: Record, otherwise: str) -> str:
    """Return the record's id, or `otherwise` if it has none."""
    key = record.first(*ID_COLUMNS)
    return record.identifier(key) if key in record else otherwise


def answers(record: Record) -> tuple[str, ...]:
    """Return the answer and then its aliases, or nothing for a question that has no answer."""
    key, alias = answer_key(record), record.first(*ALIASES)
    if not any(found := spellings(record, key)):
        return ()
    _check_is_gold(record, key, found)
    aliases = one_or_many(record, alias)
    if record.flat:
        found = [reading for text in found for reading in _readings(text)]
        found += [cell.stored] if isinstance(cell := record.fields[key], Formatted) else []
        aliases = aliases if isinstance(record.value(alias), list) else split_names("".join(aliases), tight=True)
    return tuple(dict.fromkeys(filter(None, (*found, *aliases))))


def answer_key(record: Record) -> str:
    """Return the name of the record's answer."""
    usual = record.first("answer", "answers", *_GOLD)
    return usual if usual in record.fields else record.first("answer", *_OTHER_ANSWERS)


def spellings(record: Record, key: str) -> list[str]:
    """Return the ways to write one answer. They may be a list, a list inside a list, or joined by verl's marker."""
    given = record.value(key) if is_list(record, key) else []
    if not any(isinstance(item, list) for item in given):
        texts = one_or_many(record, key)
    elif len(given) == 1:
        texts = [record.as_text(key, item) for item in given[0]]
    else:
        raise record.error(
            key,
            f"has {len(given)} parts that are all needed, and a list here means that any one item is right; write the "
            "whole answer as one text, or remove the row",
        )
    return [part.strip() for text in texts for part in text.split(_ALIAS_MARK)]


def unlabelled(record: Record, number: str) -> Example:
    """Return the record's id, question and answers as an example with no other labels."""
    return Example(identifier(record, number), record.text("question"), answers(record))


def one_or_many(record: Record, key: str) -> list[str]:
    """Return a field as a list of texts."""
    if is_list(record, key):
        return record.texts(key)
    return [record.text(key, "")] if key in record else []


def is_list(record: Record, key: str) -> bool:
    """Whether a field is a list. Text that is written as one counts only in a table's cell."""
    given = record.fields.get(key)
    listed = record.flat and isinstance(given, str) and re.match(r"""\s*\[[\s\[]*["'\]]""", given)
    return isinstance(record.value(key) if listed else given, list)


def has_answer(passage: Passage, answer: str) -> bool:
    """Whether the passage has the answer under the official rule. Gold labels depend on this, so it must not change."""
    return f" {normalize(answer)} " in f" {normalize(passage.text)} "


def _check_is_gold(record: Record, key: str, found: list[str]) -> None:
    """Refuse an `answer` that differs from a field that is called gold, as it may be a model's and not the label."""
    other = record.first(*_GOLD)
    value = record.value(other) if key in ANSWERS[:2] else None
    if value and all(isinstance(item, str) for item in (value if isinstance(value, list) else [value])):
        gold = spellings(record, other)
        if not any(exact_match(text, gold) for text in found):
            raise record.error(
                key,
                f"differs from `{other}`; remove the one that is not gold, or name the one that is, as "
                f"data.fields.question=question data.fields.answer={other}",
            )


def _readings(cell: str) -> Iterator[str]:
    """Yield a cell as it may be meant, and as written: a spreadsheet's TRUE is yes, and pandas's 1960.0 is a year."""
    yield _BOOLEANS.get(cell.casefold()) or re.sub(r"^(-?\d{3,})\.0$", r"\1", cell)
    yield cell
