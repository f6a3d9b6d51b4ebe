"""TriviaQA, in its own files and the hub's. Its documents may lack the answer, and are not read."""

from apex.core import Example
from apex.io.reading import Record, normalize_key
from envs.datasets.layouts.common import identifier

_WITHHELD = "<unk>"
"""The hub's test split has this in place of an answer."""


def recognises(record: Record) -> bool:
    """Whether the record has TriviaQA's answer with aliases, or is a TriviaQA test row with none."""
    aliased = {"value", "aliases"} <= {normalize_key(str(key)) for key in record.item_keys("answer")}
    test = "questionid" in record and "questionsource" in record and "answer" not in record
    return "question" in record.fields and (aliased or test)


def parse(record: Record, number: str) -> Example:
    """Return the question with its answer, its aliases and any human answers."""
    answer = Record(
        record.place, {normalize_key(str(k)): v for k, v in record.child("answer").fields.items()}, "answer."
    )
    given = (answer.text("value", ""), *answer.texts("aliases"), *answer.texts("humananswers"))
    key = record.identifier("questionid") if "questionid" in record else identifier(record, number)
    return Example(key, record.text("question"), tuple(dict.fromkeys(a for a in given if a not in ("", _WITHHELD))))
