"""FlashRAG: `golden_answers`, with the original data set's labels under `metadata`."""

from apex.core import Example
from apex.io.reading import Record
from envs.datasets.layouts import hotpotqa, morehopqa, musique, two_wiki
from envs.datasets.layouts.common import answers, has_table_labels, identifier


def recognises(record: Record) -> bool:
    return "question" in record.fields and "golden_answers" in record.fields and not has_table_labels(record)


def parse(record: Record, number: str) -> Example | None:
    return labelled(record, Example(identifier(record, number), record.text("question"), answers(record)))


def metadata(record: Record) -> Record:
    """Returns the object under `metadata`, which is sometimes nested twice."""
    found = record.child("metadata") if isinstance(record.value("metadata"), dict) else Record(record.place, {})
    return found.child("metadata") if isinstance(found.value("metadata"), dict) else found


def labelled(record: Record, example: Example) -> Example | None:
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
