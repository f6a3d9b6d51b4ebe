"""HotpotQA: supporting facts and context, but no plan. Its own files hold pairs, and the hub's hold columns."""

from dataclasses import replace

from apex.core import Example, Passage
from apex.core.reading import Record
from envs.datasets.layouts.common import answers, has_table_labels, identifier


def recognises(record: Record) -> bool:
    context = record.value("context")
    paired = isinstance(context, dict) or (isinstance(context, list) and not all(isinstance(c, str) for c in context))
    bare = "_id" in record and "golden_answers" not in record and context is None and not has_table_labels(record)
    return "question" in record.fields and ("supporting_facts" in record or paired or bare or context == [])


def parse(record: Record, number: str) -> Example:
    key = identifier(record, number)
    return labelled(record, Example(key, record.text("question"), answers(record, required=False)))


def labelled(record: Record, example: Example) -> Example:
    """The question, with the record's context and supporting facts."""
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
    """Each passage, with its sentences."""
    found = []
    for row in rows(record, "context", "title", "sentences"):
        sentences = row.texts(row.first("sentences", "content"))
        found.append((Passage.of(row.text("title", blank=True), " ".join(filter(None, sentences))), sentences))
    return found


def rows(record: Record, key: str, *names: str) -> list[Record]:
    """Tuples of `names`, or objects, or an object of columns."""
    given = record.value(key)
    if not isinstance(given, list) or all(isinstance(row, dict) for row in given):
        return record.children(key)
    if not all(isinstance(row, list) and len(row) == len(names) for row in given):
        raise record.error(key, f"must be a list of [{', '.join(names)}]")
    return [
        Record(record.place, dict(zip(names, row, strict=True)), f"{record.path}{key}[{i}].")
        for i, row in enumerate(given)
    ]
