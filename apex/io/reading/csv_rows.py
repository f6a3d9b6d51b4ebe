"""The reader for CSV and TSV. The separator is the one under which the header names the most known columns."""

import csv
import re
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from apex.core.errors import InputError
from apex.io.reading.record import Record
from apex.io.reading.tables import HEADER_WITHIN, QUESTION, Row, find_header, header_fit, table_records
from apex.io.reading.text import MAX_RECORD, too_large

_SEPARATORS = {mark: re.compile(rf"[{mark}](?! |(?<=\d,)\d{{3}}\b)" if mark != "\t" else mark) for mark in "\t,;|"}
"""For each mark, a pattern that finds it between cells. In prose, a space or a number's thousands follow it."""
_HEADING = re.compile(r"(?i)[\s#]*questions?[\s:]*")
_NUMBER = re.compile(r"^(\d+)[.)] +")


def csv_records(lines: Iterator[str], path: Path, known: Set[str]) -> Iterator[Record]:
    """Yield a record for each row of a table, or for each line of a plain list of questions."""
    start, headers = list(islice(lines, HEADER_WITHIN)), {}
    for mark in _SEPARATORS:
        rows: list[Row] = []
        with suppress(InputError):
            rows.extend(_rows(start, path, mark))
        if (at := find_header(rows, known)) is not None:
            headers[mark] = (header_fit(rows[at][1], known), at)
    mark = max(headers, key=lambda mark: headers[mark][0], default=",")
    (named, width), at = headers.get(mark, ((0, 0), 0))
    prose = ".txt" in path.name.lower()
    heading = next((n for n, line in enumerate(start) if _HEADING.fullmatch(line)), None) if prose else None
    headed = heading is not None and width == 1
    if "question" in known and (headed or (not named and _are_questions(start, prose))):
        yield from _listed_questions(chain(start, lines), path, heading or 0)
    elif headers:
        yield from table_records(_rows(chain(start, lines), path, mark), at, same_length=True)
    else:
        next(_rows(start, path, mark), None)  # It names the fault that kept the first row from being read.


def _listed_questions(lines: Iterable[str], path: Path, heading: int) -> Iterator[Record]:
    """Yield a record for each line but headings. What is above `heading` is a title, unless some of it asks."""
    texts = list(map(str.strip, lines))
    first = 0 if any(QUESTION.search(text) or text.endswith(".") for text in texts[:heading]) else heading
    kept = {n: text for n, text in enumerate(texts, 1) if n > first and text and not _HEADING.fullmatch(text)}
    numbers = [found[1] for text in kept.values() if (found := _NUMBER.match(text))]
    numbered = 2 * len(numbers) > len(kept) and len(set(numbers)) > 1
    for number, text in kept.items():
        yield Record(f"{path}:{number}", {"question": _NUMBER.sub("", text) if numbered else text}, flat=True)


def _are_questions(lines: list[str], prose: bool) -> bool:
    """Whether most lines are a question and nothing else, and the first is not a column's name.

    In a file of `prose`, a question may have any form, as "Name the capital of Peru." does.
    """
    texts = [line.strip() for line in lines if line.strip()]
    asking = [bool(prose or QUESTION.search(t)) and not any(s.search(t) for s in _SEPARATORS.values()) for t in texts]
    return 2 * sum(asking) >= len(texts) > 0 and (asking[0] or len(texts[0].split()) > 3)


def _rows(lines: Iterable[str], path: Path, mark: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    taken, number = list[str](), 1

    def feed() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            if len(line) > MAX_RECORD:
                raise too_large(f"{path}:{number}")
            yield line

    reader = csv.reader(feed(), delimiter=mark, strict=True, skipinitialspace=True)
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = _loosely(taken[0], mark) if len(taken) == 1 else []
        if (not cells and taken[0].strip()) or (len(taken) > 1 and _are_rows(taken, mark, len(cells))):
            raise InputError(
                f"{path}:{number}: a quoted cell does not end where it should; close its quote, and write a quote "
                'inside it as ""'
            )
        yield f"{path}:{number}", cells
        number += len(taken)
        taken.clear()


def _are_rows(lines: list[str], mark: str, width: int) -> bool:
    """Whether each line of one row is a whole row by itself, as when an open quote runs on to the next quote."""
    counts = {len(_SEPARATORS[mark].findall(line)) for line in lines if line.strip()}
    return width > 1 and {width - 1} == (counts if any(counts) else {line.count(mark) for line in lines})


def _loosely(line: str, mark: str) -> list[str]:
    """Return the cells of a line with spaces after its closing quotes, or of a TSV file that has no quoting."""
    try:
        trimmed = re.sub(rf'(?<=[^"]") +(?=[{mark}]|$)', "", line)
        return next(csv.reader([trimmed], delimiter=mark, strict=True, skipinitialspace=True))
    except csv.Error:
        return line.rstrip("\n").split(mark) if mark == "\t" else []
