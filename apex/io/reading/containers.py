"""Detecting a file's format from its first bytes, and reading its records."""

import json
import re
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

from apex.core.errors import require
from apex.io.reading.csv_rows import csv_records
from apex.io.reading.json_rows import json_records
from apex.io.reading.parquet_rows import parquet_records
from apex.io.reading.record import Record
from apex.io.reading.text import head, lines, opened
from apex.io.reading.xlsx_rows import xlsx_records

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
ID_COLUMNS = ("_id", "id", "qid", "question_id", "questionid", "uid")
"""The names of a record's id. The first that it has counts, in gold files and in predictions alike."""
_JSON = re.compile(r"[\s\ufeff]*(\{|\[\s*([\[{\]\"]|$))")


def read_records(path: Path, columns: Set[str], encoding: str | None = None) -> Iterator[Record]:
    """Yield the records of a JSON, JSON Lines, parquet, CSV, TSV or xlsx file, gzipped or not.

    A table's header is found by naming some of `columns`. `encoding` applies only to CSV and TSV: JSON is Unicode by
    its standard, so one run can read both.
    """
    with opened(path) as file:
        start = head(file)
        for magic, kind in _REFUSED.items():
            require(not re.match(magic, start), f"{path}:1: is {kind}")
        if start.startswith(b"PAR1"):
            yield from parquet_records(file, path)
        elif start.startswith(b"PK\x03\x04"):
            yield from xlsx_records(file, path, columns)
        elif _JSON.match(start.decode(json.detect_encoding(start), "ignore")):
            yield from json_records(
                lines(file, path, fix="save it as UTF-8 (data.encoding is not for JSON)"), path, columns
            )
        else:
            yield from csv_records(lines(file, path, encoding), path, columns)


def read_by_id(path: Path, columns: Set[str], encoding: str | None = None) -> Iterator[tuple[str, Record]]:
    """Yield each record of a file of answers or plans with its id."""
    return by_id(read_records(path, {*ID_COLUMNS, *columns}, encoding))


def by_id(records: Iterable[Record]) -> Iterator[tuple[str, Record]]:
    """Yield each record with its id. An id that comes twice is refused."""
    places: dict[str, str] = {}
    for record in records:
        key = record.identifier(record.first(*ID_COLUMNS))
        require(key not in places, f"{record.place}: the id {key!r} is also at {places.get(key)}; keep one of the two")
        places[key] = record.place
        yield key, record
