"""Passages as Search-R1's protocol and Lucene indexes hold them: `id`, and `contents` that opens with the title."""

from collections.abc import Mapping
from typing import Any

from apex.core import Corpus, Passage
from apex.io.reading import Record
from envs.datasets.passages import parse_passage


def document(passage: Passage) -> dict[str, str]:
    """Return a passage as a document with `id` and `contents`."""
    return {"id": passage.id, "contents": f'"{passage.title}"\n{passage.text}'}


def as_passage(fields: Mapping[str, Any], place: str, corpus: Corpus | None) -> Passage:
    """Return a document as a passage: the corpus's own copy if it has one, since evidence is known by its ids."""
    passage = parse_passage(Record(place, fields))
    if corpus is None:
        return passage
    same_id = corpus.sharing("id", passage)
    if passage in same_id:
        return passage
    if same_text := corpus.sharing("text", passage):
        return next((other for other in same_text if other.title == passage.title), same_text[0])
    return Passage.of(passage.title, passage.text) if same_id else passage
