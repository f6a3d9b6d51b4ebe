"""Telling a file's container from its first bytes."""

import re
from collections.abc import Iterator, Set
from itertools import chain
from pathlib import Path

from apex.core.errors import require
from apex.core.reading.csv_rows import csv_records
from apex.core.reading.json_rows import json_records
from apex.core.reading.parquet_rows import parquet_records
from apex.core.reading.record import Record
from apex.core.reading.text import head, lines, opened, pieces
from apex.core.reading.xlsx_rows import xlsx_records

_REFUSED = {
    rb"BZh[1-9]1AY": "a bzip2 file; unpack it",
    rb"\xfd7zXZ": "an xz file; unpack it",
    rb"\x28\xb5\x2f\xfd": "a Zstandard file; unpack it",
    rb"\x1f\x8b": "packed by gzip twice; unpack it",
    rb"(?s).{257}ustar[\0 ]": "a tar archive; unpack it with tar -xf",
    rb"\xd0\xcf\x11\xe0": "an old or locked Excel file; save it as .xlsx, with no password",
    rb"%PDF": "a PDF; save its text",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file with git lfs pull",
    rb"(?i)\s*<(!doctype )?html": "a web page; download the file itself",
    rb"(```|//).*\s+[\[{]": "JSON under a comment or a Markdown fence; remove that line",
}
_JSON = re.compile(r"[\s\ufeff]*(\{|\[\s*([\[{\]\"]|$))")


def read_records(path: Path, columns: Set[str]) -> Iterator[Record]:
    """JSON, JSON Lines, parquet, CSV, TSV or xlsx, gzipped or not. A table's header is found by its known `columns`."""
    with opened(path) as file:
        start = head(file)
        for magic, kind in _REFUSED.items():
            require(not re.match(magic, start), f"{path}:1: is {kind}")
        if start.startswith(b"PAR1"):
            yield from parquet_records(file, path)
        elif start.startswith(b"PK\x03\x04"):
            yield from xlsx_records(file, path, columns)
        else:
            texts = pieces(file, path)
            first = next(texts)
            texts = chain([first], texts)
            yield from (
                json_records(texts, path) if _JSON.match(first) else csv_records(lines(texts, path), path, columns)
            )


def read_by_id(path: Path) -> Iterator[tuple[str, Record]]:
    """Each record of a file of answers or plans, with its `id`. One that comes twice is refused."""
    places: dict[str, str] = {}
    for record in read_records(path, {"id", "answer", "plan"}):
        key = record.identifier("id")
        require(key not in places, f"{record.place}: the id {key!r} is also at {places.get(key)}; keep one of the two")
        places[key] = record.place
        yield key, record
