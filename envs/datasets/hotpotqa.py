"""HotpotQA's own layout: supporting facts and context, but no plan."""

from typing import Any

from apex.core import Example, Passage
from apex.core.records import Record


def recognises(record: Record) -> bool:
    return "question" in record and any(key in record for key in ("_id", "supporting_facts", "context"))


def parse(record: Record) -> Example:
    passages = []
    for title, sentences in _pairs(record, "context", "[title, sentences]"):
        if not isinstance(sentences, list):
            raise record.error("context", f"must hold a list of sentences for {title!r}")
        passages.append(Passage.of(title, " ".join(filter(None, (record.as_text("context", s) for s in sentences)))))
    by_title = {passage.title: passage for passage in passages}
    titles = dict.fromkeys(title for title, _ in _pairs(record, "supporting_facts", "[title, sentence number]"))
    return Example(
        id=record.identifier("id" if "id" in record and "_id" not in record else "_id"),
        question=record.text("question"),
        answers=(record.text("answer"), *filter(None, record.texts("answer_aliases"))),
        # A support that the context lacks is known by its title alone.
        supports=tuple(by_title.get(title) or Passage.of(title, "") for title in titles),
        passages=tuple(passage for passage in passages if passage.text),
        scoring="hotpotqa",
        kind=record.text("type", ""),
    )


def _pairs(record: Record, key: str, form: str) -> list[tuple[str, Any]]:
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in record.items(key)):
        raise record.error(key, f"must be a list of {form} pairs")
    return [(record.as_text(key, title), value) for title, value in record.items(key)]
