"""The reader for JSON and JSON Lines. It parses one record at a time, so each has a line and a corpus is streamed."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from apex.core.errors import InputError, require
from apex.io.reading.record import Record, normalize_key
from apex.io.reading.text import MAX_RECORD, too_large

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
"""Numbers are kept as the text that was written, so an answer of 3.10 stays 3.10."""
_NEXT = re.compile(r"[^\s\ufeff,]")
_ROWS = ("data", "rows", "examples", "questions", "items")
_ABOUT = ("version", "name", "description", "license", "meta", "domain", "split", "verifiedeval")
_WRAPPER = re.compile(rf'\{{[^\[]{{0,4000}}"({"|".join(_ROWS)})"\s*:\s*\[\s*\{{', re.IGNORECASE)
"""A file that opens like this, as SQuAD's do, is one object of any size."""


def json_records(lines: Iterator[str], path: Path) -> Iterator[Record]:
    """Yield a record for each object, whether it stands at the top level, in an array or in a wrapper object."""
    last = 0
    for number, (line, value) in enumerate(_values(lines, path), 1):
        # Published files often have every record on line 1.
        place, last = f"{path}:{line}" + (f" (record {number})" if line == last else ""), line
        require(isinstance(value, dict), f"{place}: expected a JSON object with named fields")
        if inner := _wrapped(value) if number == 1 else None:
            yield from (Record.row(f"{place} (record {i})", fields) for i, fields in enumerate(inner, 1))
        elif value:
            yield Record.row(place, value)


def _wrapped(value: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the rows of a file such as `{"version": 1, "data": [...]}`, and none for any other object."""
    lists = [rows for key, rows in value.items() if normalize_key(key) in _ROWS and isinstance(rows, list)]
    bare = len(lists) == 1 and all(normalize_key(key) in _ROWS + _ABOUT for key in value)
    return lists[0] if bare and all(isinstance(row, dict) for row in lists[0]) else []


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
