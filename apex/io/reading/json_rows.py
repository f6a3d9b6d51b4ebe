"""The reader for JSON and JSON Lines. It parses one record at a time, so each has a line and a corpus is streamed."""

import json
import re
from collections.abc import Iterator, Set
from itertools import chain, islice
from pathlib import Path
from typing import Any

from apex.core.errors import InputError, require
from apex.io.reading.json_tables import inner_rows
from apex.io.reading.record import Record
from apex.io.reading.text import MAX_RECORD, too_large

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
"""Numbers are kept as the text that was written, so an answer of 3.10 stays 3.10."""
_NEXT = re.compile(r"[^\s\ufeff,]")
_WRAPPER = re.compile(r'\{[^\[]{0,100000}:\s*(\[|\{\s*"0")')
"""A file that opens with an object around a list or a column, as SQuAD's do, may be of any size."""


def json_records(lines: Iterator[str], path: Path, known: Set[str]) -> Iterator[Record]:
    """Yield a record for each object, whether it stands at the top level, in an array or in the file's only object."""
    records = _records(lines, path)
    start = list(islice(records, 2))
    if len(start) == 1 and (rows := inner_rows(start[0], known)):
        yield from (Record.row(f"{start[0].place} (record {i})", fields) for i, fields in enumerate(rows, 1))
    else:
        yield from chain(start, records)


def _records(lines: Iterator[str], path: Path) -> Iterator[Record]:
    last = 0
    for number, (line, value) in enumerate(_values(lines, path), 1):
        # Published files often have every record on line 1.
        place, last = f"{path}:{line}" + (f" (record {number})" if line == last else ""), line
        require(isinstance(value, dict), f"{place}: expected a JSON object with named fields")
        if value:
            yield Record.row(place, value)


def _values(lines: Iterator[str], path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value or array item, with its line."""
    text, line, in_array, first = "", 1, False, True
    waiting, size = list[str](), 0
    for more in chain(lines, [""]):
        waiting.append(more)
        if more and (size := size + len(more)) < len(text):  # Doubling the text keeps a long record's cost linear.
            continue
        text, waiting, size, at = "".join([text, *waiting]), [], 0, 0
        while found := _NEXT.search(text, at):
            line, at = line + text.count("\n", at, found.start()), found.start()
            if found[0] == ("]" if in_array else "["):
                in_array, at = not in_array, at + 1
                continue
            try:
                value, end = _DECODER.raw_decode(text, at)
            except RecursionError as error:
                raise InputError(f"{path}:{line}: a record is nested too deeply; flatten it") from error
            except json.JSONDecodeError as error:
                # No token spans lines, so only a fault at the end of the text can be for want of more.
                cut = error.msg.startswith("Unterminated") or len(text) - error.pos < 16
                if not more or not cut or "\n" in text[error.pos :]:
                    raise _invalid(error, text[at : error.pos], path, line, in_array) from error
                if len(text) - at > MAX_RECORD and not (first and _WRAPPER.match(text, at)):
                    raise too_large(f"{path}:{line}") from error
                break
            yield line, value
            line, at, first = line + text.count("\n", at, end), end, False
        text = text[at:]
    line += text.count("\n")
    require(not in_array, f"{path}:{line}: not valid JSON (the array does not end); copy or download the file again")


def _invalid(error: json.JSONDecodeError, before: str, path: Path, line: int, in_array: bool) -> InputError:
    if not in_array and "\n" in before and before.partition("\n")[0].strip() != "{":
        return InputError(f"{path}:{line}: not valid JSON (the record is cut short); fix this line")
    line, near = line + before.count("\n"), error.doc[error.pos : error.pos + 24].partition("\n")[0]
    reason = error.msg.lower().removesuffix(" at") + (f" at {near!r}" if near else "")
    return InputError(f"{path}:{line}: not valid JSON ({reason}); fix this line")
