"""The fields that every layout has under one name or another."""

import re
from collections.abc import Iterator

from apex.core.reading import Record

IDS = ("_id", "id", "qid", "question_id", "uid")
QUESTIONS = ("question", "questions", "query", "question_text")
ANSWERS = ("answer", "answers", "golden_answers", "gold_answer", "gold_answers", "ground_truth")
ALIASES = ("answer_aliases", "aliases")
_SPELLED = {"true": "yes", "false": "no"}


def has_table_labels(record: Record) -> bool:
    """Whether it has columns that only the plain table reads."""
    return any(key in record for key in ("plan", "decomposition", "texts", "passages", "supporting_titles"))


def identifier(record: Record, otherwise: str) -> str:
    key = record.first(*IDS)
    return record.identifier(key) if key in record else otherwise


def answers(record: Record, required: bool = True) -> tuple[str, ...]:
    """The answer, then its aliases. Official test files have none."""
    key = record.first(*ANSWERS)
    found = one_or_many(record, key)
    if required and not any(found):
        raise record.error(
            key, "is empty; fill it in or remove the row" if key in record.fields else "is missing; add it"
        )
    aliases = [part.strip() for text in one_or_many(record, record.first(*ALIASES)) for part in _split(record, text)]
    readings = [reading for text in found for reading in _readings(text)] if record.flat else found
    return tuple(dict.fromkeys(filter(None, (*readings, *aliases)))) if any(found) else ()


def one_or_many(record: Record, key: str) -> list[str]:
    """In a table, a cell that is a list of texts is that list. Elsewhere, text stays text."""
    given = record.fields.get(key)
    listed = record.flat and isinstance(given, str) and re.match(r"""\s*\[\s*["'\]]""", given)
    if isinstance(record.value(key) if listed else given, list):
        return record.texts(key)
    return [record.text(key, "")] if key in record else []


def _split(record: Record, text: str) -> list[str]:
    return text.split("|") if record.flat else [text]


def _readings(cell: str) -> Iterator[str]:
    """A spreadsheet writes a boolean as TRUE, and pandas a year as 1960.0. Either may be meant as written, too."""
    yield _SPELLED.get(cell.casefold()) or re.sub(r"^(-?\d{3,})\.0$", r"\1", cell)
    yield cell
