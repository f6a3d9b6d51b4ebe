"""SQuAD 1.1 and 2.0, and its translations. Its own files nest questions in articles, and the hub's have a row each."""

from collections.abc import Iterator
from urllib.parse import unquote

from apex.core import Example, Passage
from apex.io.reading import Record
from envs.datasets.layouts.common import identifier


def is_article(record: Record) -> bool:
    """Whether the record is a whole article, with questions nested in its paragraphs."""
    return "question" not in record.fields and "qas" in record.item_keys("paragraphs")


def questions(article: Record) -> Iterator[Record]:
    """Yield each question of the article as a row of its own."""
    for paragraph in article.children("paragraphs"):
        shared = {"title": article.text("title", ""), "context": paragraph.text("context"), "is_impossible": False}
        for asked in paragraph.children("qas"):
            yield Record(f"{article.place} at {asked.path.rstrip('.')}", shared | dict(asked.fields))


def recognises(record: Record) -> bool:
    """Whether the record has a question, one context and SQuAD's answer spans."""
    spans = "text" in record.item_keys("answers") or ("is_impossible" in record and "answer" not in record)
    return "question" in record.fields and isinstance(record.fields.get("context"), str) and spans


def parse(record: Record, number: str) -> Example | None:
    """Return the question, or None if it is unanswerable. The hub's rows mark that only by having no span."""
    spans = record.children("answers")
    if record.flag("is_impossible", default=not spans):
        return None
    answers = tuple(dict.fromkeys(filter(None, (span.text("text", blank=True) for span in spans))))
    passage = Passage.of(unquote(record.text("title", "")).replace("_", " "), record.text("context"))
    return Example(
        identifier(record, number), record.text("question"), answers, supports=(passage,), passages=(passage,)
    )
