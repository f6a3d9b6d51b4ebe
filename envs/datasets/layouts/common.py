"""The fields that every layout has under one name or another."""

import re
from collections.abc import Iterator

from apex.core import Example, Passage, exact_match
from apex.core.scoring import normalize
from apex.io.reading import ID_COLUMNS, Formatted, Record
from envs.datasets.layouts.typed_lists import split_names

QUESTIONS = ("question", "questions", "query", "question_text")
ANSWERS = ("answer", "answers", "golden_answers", "gold_answer", "gold_answers", "ground_truth")
ALIASES = ("answer_aliases", "aliases", "alias")
_TABLE_LABELS = ("plan", "decomposition", "step_answers", "texts", "passages", "supporting_titles")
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
    key, alias = record.first(*ANSWERS), record.first(*ALIASES)
    if not any(found := one_or_many(record, key)):
        return ()
    _check_is_gold(record, key, found)
    aliases = one_or_many(record, alias)
    if record.flat:
        found = [reading for text in found for reading in _readings(text)]
        found += [cell.stored] if isinstance(cell := record.fields[key], Formatted) else []
        aliases = aliases if isinstance(record.value(alias), list) else split_names("".join(aliases), tight=True)
    return tuple(dict.fromkeys(filter(None, (*found, *aliases))))


def unlabelled(record: Record, number: str) -> Example:
    """Return the record's id, question and answers as an example with no other labels."""
    return Example(identifier(record, number), record.text("question"), answers(record))


def one_or_many(record: Record, key: str) -> list[str]:
    """Return a field as a list of texts. Text that is written as a list is parsed only in a table's cell."""
    given = record.fields.get(key)
    listed = record.flat and isinstance(given, str) and re.match(r"""\s*\[\s*["'\]]""", given)
    if isinstance(record.value(key) if listed else given, list):
        return record.texts(key)
    return [record.text(key, "")] if key in record else []


def has_answer(passage: Passage, answer: str) -> bool:
    """Whether the passage has the answer under the official rule. Gold labels depend on this, so it must not change."""
    return f" {normalize(answer)} " in f" {normalize(passage.text)} "


def _check_is_gold(record: Record, key: str, found: list[str]) -> None:
    """Refuse an `answer` that differs from a field that is called gold, as it may be a model's and not the label."""
    other = record.first(*ANSWERS[2:])
    value = record.value(other) if key in ANSWERS[:2] else None
    if value and all(isinstance(item, str) for item in (value if isinstance(value, list) else [value])):
        gold = one_or_many(record, other)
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
