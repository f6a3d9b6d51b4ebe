"""JSON and JSON Lines: the items of one array, or a run of objects. Neither is held in memory whole."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from apex.core.errors import InputError, require
from apex.core.reading.limits import MAX_DEPTH, MAX_RECORD, check_shape, too_deep, too_large
from apex.core.reading.record import Record

_SPACE = re.compile(r"[\s\ufeff]*")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
"""Numbers stay the text that spelled them, so an answer of 3.10 stays 3.10."""
_WRAPPERS = ("data", "rows", "examples", "questions", "items")


def json_records(texts: Iterator[str], path: Path) -> Iterator[Record]:
    last = 0
    for number, (line, value) in enumerate(_values(_Stream(texts, path)), 1):
        # Published files often have every record on line 1.
        place, last = f"{path}:{line}" + (f" (record {number})" if line == last else ""), line
        require(isinstance(value, dict), f"{place}: expected a JSON object with named fields")
        if inner := _wrapped(value) if number == 1 else None:
            yield from (Record.row(f"{place} (record {i})", fields) for i, fields in enumerate(inner, 1))
        elif value:
            yield Record.row(place, value)


def _wrapped(value: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The rows of a file such as `{"version": 1, "data": [...]}`."""
    lists = [value[key] for key in _WRAPPERS if isinstance(value.get(key), list)]
    bare = len(lists) == 1 and value.keys() <= {*_WRAPPERS, "version", "name", "description", "license", "meta"}
    return lists[0] if bare and all(isinstance(row, dict) for row in lists[0]) else None


def _values(stream: "_Stream") -> Iterator[tuple[int, Any]]:
    if not stream.take("["):
        while stream.peek():
            yield stream.value(one_line=True)
        return
    while not stream.take("]"):
        yield stream.value()
        if not stream.take(",") and stream.peek() != "]":
            raise stream.invalid("expecting ',' or ']'")
    if stream.peek():
        raise stream.invalid("text after the end of the array")


class _Stream:
    def __init__(self, texts: Iterator[str], path: Path) -> None:
        self._texts, self._path = texts, path
        self._text, self._at, self._line = "", 0, 1

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._advance(space.end())
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def value(self, one_line: bool = False) -> tuple[int, Any]:
        self.peek()
        line, place = self._line, f"{self._path}:{self._line}"
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                break
            except RecursionError as error:
                raise too_deep(place) from error
            except json.JSONDecodeError as error:
                # No token spans lines, so a fault with a line end after it is not for want of more text.
                if "\n" in self._text[error.pos :] or not self._extend():
                    raise self._explained(error, one_line) from error
                if len(self._text) - self._at > MAX_RECORD * 2:
                    cut = error.msg.startswith("Unterminated") or len(error.doc) - error.pos < 16
                    raise too_large(place) if cut else self.invalid(error.msg.lower()) from error
        if end - self._at > MAX_RECORD:
            raise too_large(place)
        if self._text.count("[", self._at, end) + self._text.count("{", self._at, end) > MAX_DEPTH:
            check_shape(value, place)
        self._advance(end)
        return line, value

    def invalid(self, reason: str) -> InputError:
        return InputError(f"{self._path}:{self._line}: not valid JSON ({reason}); mend this line")

    def _explained(self, error: json.JSONDecodeError, one_line: bool) -> InputError:
        line_end = self._text.find("\n", self._at)
        if one_line and 0 <= line_end < error.pos and self._text[self._at : line_end].strip() != "{":
            return self.invalid("the record is cut short")
        self._advance(error.pos)
        near = self._text[error.pos : error.pos + 24].partition("\n")[0]
        return self.invalid(error.msg.lower().removesuffix(" at") + (f" at {near!r}" if near else ""))

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _extend(self) -> bool:
        """Reads at least as much again as is waiting, so that a long record is not parsed many times."""
        parts, wanted = [self._text[self._at :]], len(self._text) - self._at
        for text in self._texts:
            parts.append(text)
            if (wanted := wanted - len(text)) < 0:
                break
        if not any(parts[1:]):
            return False
        self._text, self._at = "".join(parts), 0
        return True
