"""HotpotQA: supporting facts and context, but no plan. Its own files hold pairs, and the hub's hold columns."""

from dataclasses import replace

from apex.core import Example, Passage
from apex.io.reading import Record
from envs.datasets.layouts.common import has_table_labels, unlabelled
from envs.datasets.passages import TEXTS

_SENTENCES = ("sentences", "content", "paragraphs")
_NOT_HOTPOTQA = ("golden_answers", "context", "passage", "paragraphs", "question_decomposition", "kind", "scoring")


def recognises(record: Record) -> bool:
    """Whether the record has HotpotQA's labels, or its `_id` and no other layout's labels."""
    foreign = any(key in record for key in _NOT_HOTPOTQA) or has_table_labels(record)
    return "question" in record.fields and (has_labels(record) or ("_id" in record and not foreign))


def has_labels(record: Record) -> bool:
    """Whether the record has supporting facts or context in HotpotQA's shapes, and not merely those names."""
    facts, given = record.value("supporting_facts"), record.value("context")
    paired = any(isinstance(v, list) and all(isinstance(row, list) for row in v) for v in (facts, given))
    return paired or "title" in record.item_keys("supporting_facts") or has_context(record)


def has_context(record: Record) -> bool:
    """Whether the record's `context` holds titles with their sentences."""
    given, names = record.value("context"), record.item_keys("context")
    paired = isinstance(given, list) and any(isinstance(row, list) for row in given)
    return paired or ("title" in names and not names.isdisjoint(_SENTENCES))


def parse(record: Record, number: str) -> Example:
    """Return the question with its passages, to be scored by HotpotQA's rule."""
    return labelled(record, unlabelled(record, number))


def labelled(record: Record, example: Example) -> Example:
    """Add the record's context and supporting facts to the example."""
    passages = [passage for passage, _ in context(record)]
    by_title = {passage.title: passage for passage in passages}
    titles = dict.fromkeys(
        fact.text("title", blank=True) for fact in rows(record, "supporting_facts", "title", "sent_id")
    )
    return replace(
        example,
        # A support that the context lacks is known by its title alone.
        supports=tuple(by_title.get(title) or Passage.of(title, "") for title in titles),
        passages=tuple(passage for passage in passages if passage.text),
        scoring="hotpotqa",
        kind=record.text("type", example.kind),
    )


def context(record: Record) -> list[tuple[Passage, list[str]]]:
    """Return each passage of the context with its sentences."""
    found = []
    for row in rows(record, "context", "title", "sentences"):
        key = row.first(*_SENTENCES, *TEXTS)
        sentences = row.texts(key) if isinstance(row.value(key), list) else [row.text(key, blank=True)]
        found.append((Passage.of(row.text("title", blank=True), " ".join(filter(None, sentences))), sentences))
    return found


def rows(record: Record, key: str, *names: str) -> list[Record]:
    """Return the records under `key`, which holds tuples of `names`, or objects, or an object of columns."""
    given = record.value(key)
    if not isinstance(given, list) or all(isinstance(row, dict) for row in given):
        return record.children(key)
    if not all(isinstance(row, list) and len(row) == len(names) for row in given):
        raise record.error(key, f"must be a list of [{', '.join(names)}]")
    return [
        Record(record.place, dict(zip(names, row, strict=True)), f"{record.path}{key}[{i}].")
        for i, row in enumerate(given)
    ]
