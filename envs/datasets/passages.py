"""Corpus files: `id` with `contents`, `title` with `text`, BEIR's and DPR's. None is held in memory."""

from array import array
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

import numpy as np

from apex.core import InputError, Passage
from apex.core.errors import require
from apex.core.hashing import hash64
from apex.core.progress import counted
from apex.io.reading import Record
from envs.datasets.mapping import FieldMap
from envs.datasets.sources import DataFiles

TEXTS = ("text", "paragraph_text", "para", "contents")
PASSAGE_COLUMNS = frozenset({"id", "_id", "docid", "title", *TEXTS})
_ASKING = ("question", "question_text", "reward_model")


def is_passage(record: Record) -> bool:
    """Whether the record has a passage's text and no question."""
    return not any(key in record for key in _ASKING) and record.first(*TEXTS) in record.fields


def parse_passage(record: Record) -> Passage:
    """Return the record's passage. The first line of `contents` is its title."""
    key = record.first(*TEXTS)
    title, text = record.text("title", ""), record.prose(key)
    first, newline, rest = text.partition("\n")
    headed = newline or (text.startswith('"') and text.endswith('"') and text.count('"') == 2)
    if key == "contents" and headed and isinstance(record.fields[key], str):
        heading = first.strip().removeprefix('"').removesuffix('"')
        title, text = (heading, rest.strip()) if title in ("", heading) else (title, text)
    given = record.text(record.first("id", "_id", "docid"), "")
    return Passage(given, title, text) if given else Passage.of(title, text)


def passage_map(fields: Mapping[str, str] | None) -> FieldMap | None:
    """Return the checked mapping for `corpus_fields`, or None if there is none."""
    return FieldMap(fields, "corpus_fields", ("id", "title", "text"), "text") if fields else None


class PassageFile:
    """The passages of a file, a folder or a glob, which are checked once and then read anew on each pass."""

    def __init__(self, source: str, fields: Mapping[str, str] | None = None, encoding: str | None = None) -> None:
        self._files, self._mapping = DataFiles(source), passage_map(fields)
        self._encoding, path = encoding, Path(source)
        ids, contents, blank = array("Q"), array("Q"), 0
        for _, passage in counted(self._all(), f"checking {path.name}"):
            ids.append(hash64(passage.id))
            contents.append(hash64(f"{passage.title}\n{passage.text}"))
            blank += not passage.text
        require(len(ids) > blank, f"{path}:1: holds no passage; give a corpus with at least one")
        if self._mapping:
            self._mapping.check_used(str(path))
        self._repeats = self._repeated(np.array(ids), np.array(contents))
        self._count = len(ids) - len(self._repeats)
        notes = {
            "rows repeat an earlier passage, which is kept once": len(self._repeats),
            "passages have no text": blank,
        }
        self.sha256 = self._files.sha256
        self.warnings = tuple(f"{count} {note}" for note, count in notes.items() if count)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Passage]:
        return (passage for position, (_, passage) in enumerate(self._all()) if position not in self._repeats)

    def _all(self) -> Iterator[tuple[str, Passage]]:
        mapping = self._mapping
        columns = PASSAGE_COLUMNS | {"question"} | (mapping.columns if mapping else set())
        for record in self._files.records(columns, self._encoding):
            if mapping:
                record = mapping.apply(record)
            elif not is_passage(record):
                raise InputError(
                    f"{record.place}: holds questions, not passages; give it as data.train or data.eval"
                    if any(key in record for key in _ASKING)
                    else f"{record.place}: a passage needs `contents`, or `title` and `text`; rename its fields, or "
                    "give their paths as data.corpus_fields.text=PATH. For plain text, give its folder"
                )
            yield record.place, parse_passage(record)

    def _repeated(self, ids: np.ndarray, contents: np.ndarray) -> frozenset[int]:
        """Return the positions of rows that repeat an earlier row. Another passage under the same id is refused."""
        order = ids.argsort(kind="stable")
        same = ids[order[1:]] == ids[order[:-1]]
        later, earlier = order[1:][same], order[:-1][same]
        if len(clashing := later[contents[later] != contents[earlier]]):
            place, passage = next(islice(self._all(), int(clashing.min()), None))
            raise InputError(f"{place}: another passage has the id {passage.id!r}; make the ids distinct")
        return frozenset(later.tolist())
