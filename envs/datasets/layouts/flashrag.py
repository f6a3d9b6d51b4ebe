"""FlashRAG: `golden_answers`, with the original data set's labels under `metadata`."""

from apex.core import Example
from apex.core.reading import Record
from envs.datasets.layouts import hotpotqa, musique, two_wiki
from envs.datasets.layouts.common import answers, has_table_labels, identifier


def recognises(record: Record) -> bool:
    return "question" in record.fields and "golden_answers" in record.fields and not has_table_labels(record)


def parse(record: Record, number: str) -> Example | None:
    return labelled(record, Example(identifier(record, number), record.text("question"), answers(record)))


def metadata(record: Record) -> Record:
    """It is sometimes nested twice."""
    found = record.child("metadata")
    return found.child("metadata") if "metadata" in found else found


def labelled(record: Record, example: Example) -> Example | None:
    labels = metadata(record)
    if not labels.flag("answerable", default=True):
        return None
    if labels.value("question_decomposition"):
        return musique.labelled(labels, example)
    if "supporting_facts" in labels or "context" in labels:
        return two_wiki.planned(labels, hotpotqa.labelled(labels, example))
    return example
