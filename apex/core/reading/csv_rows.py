"""CSV and TSV. The separator is the one under which the header names the most known columns."""

import csv
import re
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from apex.core.errors import InputError
from apex.core.reading.limits import MAX_RECORD, too_large
from apex.core.reading.record import Record
from apex.core.reading.tables import HEADER_WITHIN, Row, find_header, header_score, is_blank, table_records

_SEPARATORS = "\t,;|"
_SPACE_AFTER_QUOTE = {mark: re.compile(rf'(?<=[^"]") +(?=[{mark}]|$)') for mark in _SEPARATORS}


def csv_records(lines: Iterator[str], path: Path, known: Set[str]) -> Iterator[Record]:
    start = list(islice(lines, HEADER_WITHIN))
    best: tuple[tuple[int, int], str, int] | None = None
    for mark in _SEPARATORS:
        rows: list[Row] = []
        with suppress(InputError):
            rows.extend(_rows(start, path, mark))
        if (at := find_header(rows, known)) is not None:
            cells = rows[at][1]
            fit = (header_score(cells, known), sum(not is_blank(cell) for cell in cells))
            best = (fit, mark, at) if best is None or fit > best[0] else best
    _, mark, at = best or (None, ",", 0)
    every = islice(_rows(chain(start, lines), path, mark), at, None)
    if (header := next(every, None)) and best:
        yield from table_records(header, every)


def _rows(lines: Iterable[str], path: Path, mark: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    taken: list[str] = []
    number, size = 1, 0

    def feed() -> Iterator[str]:
        nonlocal size
        for line in lines:
            taken.append(line)
            if (size := size + len(line)) > MAX_RECORD:
                raise too_large(f"{path}:{number}")
            yield line

    reader = csv.reader(feed(), delimiter=mark, strict=True, skipinitialspace=True)
    while True:
        try:
            cells = next(reader, None)
        except csv.Error as error:
            cells = _loosely(taken[0], mark) if len(taken) == 1 else None
            if cells is None:
                raise InputError(
                    f"{path}:{number}: a quoted cell does not end where it should; close its quote, and write a quote "
                    'inside it as ""'
                ) from error
        if cells is None:
            return
        if mark == "\t" and len(taken) > 1 and all(line.count(mark) == len(cells) - 1 > 0 for line in taken):
            raise InputError(
                f"{path}:{number}: a quote opens a cell that would swallow the next rows; quote that cell, with the "
                'quotes inside it written as ""'
            )
        yield f"{path}:{number}", cells
        number, size = number + len(taken), 0
        taken.clear()


def _loosely(line: str, mark: str) -> list[str] | None:
    """A line with spaces after its closing quotes, or one of a TSV file that has no quoting."""
    try:
        trimmed = _SPACE_AFTER_QUOTE[mark].sub("", line)
        return next(csv.reader([trimmed], delimiter=mark, strict=True, skipinitialspace=True))
    except csv.Error:
        return line.rstrip("\n").split(mark) if mark == "\t" else None
