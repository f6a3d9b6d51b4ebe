"""KILT: an `input`, and a list of `output`s that each hold an answer, the pages that it rests on, or both."""

from apex.core import Example, Passage
from apex.io.reading import Record
from envs.datasets.layouts.common import identifier


def recognises(record: Record) -> bool:
    """Whether the record has an `input` with KILT's outputs, or is a KILT test row with none."""
    labelled = not record.item_keys("output").isdisjoint(("answer", "provenance"))
    test = "id" in record and not record.value("output") and record.fields.keys() <= {"id", "input", "output", "meta"}
    return "input" in record.fields and (labelled or test)


def parse(record: Record, number: str) -> Example | None:
    """Return the question, or None if it has pages and no answer. The first output with pages gives the supports."""
    outputs = record.children("output")
    answers = tuple(dict.fromkeys(filter(None, (output.text("answer", "") for output in outputs))))
    pages = next(filter(None, (output.children("provenance") for output in outputs)), [])
    if pages and not answers:
        return None
    titles = dict.fromkeys(filter(None, (page.text("title", "") for page in pages)))
    supports = tuple(Passage.of(title, "") for title in titles)
    return Example(identifier(record, number), record.text("input"), answers, supports=supports)
