"""The fields that every layout has under one name or another."""

import re
from collections.abc import Iterator

from apex.core import Passage, exact_match
from apex.core.scoring import normalize
from apex.io.reading import Formatted, Record
from envs.datasets.layouts.typed_lists import split_names

IDS = ("_id", "id", "qid", "question_id", "uid")
QUESTIONS = ("question", "questions", "query", "question_text")
ANSWERS = ("answer", "answers", "golden_answers", "gold_answer", "gold_answers", "ground_truth")
ALIASES = ("answer_aliases", "aliases", "alias")
_TABLE_LABELS = ("plan", "decomposition", "step_answers", "texts", "passages", "supporting_titles")
_SPELLED = {"true": "yes", "false": "no"}


def has_table_labels(record: Record) -> bool:
    """Whether it has columns that only the plain table reads."""
    return any(key in record for key in _TABLE_LABELS)


def identifier(record: Record, otherwise: str) -> str:
    key = record.first(*IDS)
    return record.identifier(key) if key in record else otherwise


def answers(record: Record) -> tuple[str, ...]:
    """Returns the answer and then its aliases, or nothing for a question that has no answer."""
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


def one_or_many(record: Record, key: str) -> list[str]:
    """In a table, a cell that is a list of texts is that list. Elsewhere, text stays text."""
    given = record.fields.get(key)
    listed = record.flat and isinstance(given, str) and re.match(r"""\s*\[\s*["'\]]""", given)
    if isinstance(record.value(key) if listed else given, list):
        return record.texts(key)
    return [record.text(key, "")] if key in record else []


def spells_out(passage: Passage, answer: str) -> bool:
    """Tells whether the text has the answer under the official rule. Gold labels rest on this, so it stays fixed."""
    return f" {normalize(answer)} " in f" {normalize(passage.text)} "


def _check_is_gold(record: Record, key: str, found: list[str]) -> None:
    """Beside a field that is called gold, `answer` may hold a model's answer, which must not become the label."""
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
    """A spreadsheet writes a boolean as TRUE, and pandas a year as 1960.0. Either may be meant as written, too."""
    yield _SPELLED.get(cell.casefold()) or re.sub(r"^(-?\d{3,})\.0$", r"\1", cell)
    yield cell
