"""Corpus files: `id` with `contents`, or `title` with `text`."""

from pathlib import Path

from apex.core import Passage
from apex.core.errors import require
from apex.core.records import Record, read_records


def is_passage(record: Record) -> bool:
    return "question" not in record and ("contents" in record or "text" in record)


def read_passages(path: Path) -> list[Passage]:
    passages: dict[str, Passage] = {}
    for record in read_records(path):
        require(
            "question" not in record,
            f"{record.place}: holds questions, not passages; give it as data.train or data.eval, not data.corpus",
        )
        require(is_passage(record), f"{record.place}: a passage needs `contents`, or `title` and `text`")
        passage = _parse(record)
        same = passages.setdefault(passage.id, passage) == passage
        require(same, f"{record.place}: another passage has the id {passage.id!r}; make the ids distinct")
    require(passages, f"{path}:1: holds no passage; give a corpus with at least one")
    return list(passages.values())


def _parse(record: Record) -> Passage:
    if "text" in record:
        title, text = record.text("title", ""), record.text("text", blank=True)
    else:
        first, newline, rest = record.text("contents", blank=True).partition("\n")
        title, text = (first.strip().removeprefix('"').removesuffix('"'), rest.strip()) if newline else ("", first)
    given = record.text("id", "") or record.text("_id", "")
    return Passage(given, title, text) if given else Passage.of(title, text)
