"""FlashRAG: `golden_answers`, with the original data set's labels under `metadata`."""

from apex.core import Example
from apex.io.reading import Record
from envs.datasets.layouts import hotpotqa, morehopqa, musique, two_wiki
from envs.datasets.layouts.common import has_table_labels, unlabelled


def recognises(record: Record) -> bool:
    """Whether the record has a question and `golden_answers`, and no labels of a plain table."""
    return "question" in record.fields and "golden_answers" in record.fields and not has_table_labels(record)


def parse(record: Record, number: str) -> Example | None:
    """Return the question with the labels in its `metadata`, or None if it is unanswerable."""
    return labelled(record, unlabelled(record, number))


def metadata(record: Record) -> Record:
    """Return the object under `metadata`, which is sometimes nested twice."""
    found = record.child("metadata") if isinstance(record.value("metadata"), dict) else Record(record.place, {})
    return found.child("metadata") if isinstance(found.value("metadata"), dict) else found


def labelled(record: Record, example: Example) -> Example | None:
    """Add the labels in the record's `metadata` to the example, or return None if it is unanswerable."""
    labels = metadata(record)
    if not labels.flag("answerable", default=True):
        return None
    if morehopqa.has_steps(labels):
        return morehopqa.labelled(labels, example)
    if labels.item_keys("question_decomposition") and labels.value("question_decomposition"):
        return musique.labelled(labels, example)
    if hotpotqa.has_labels(labels):
        return two_wiki.planned(labels, hotpotqa.labelled(labels, example))
    return example
