"""Reading JSON and JSON Lines files as records that know where they stand. The content decides which a file is."""

import codecs
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from apex.core.errors import InputError, require

_ARCHIVES = {b"\x1f\x8b": "gzip", b"PK\x03\x04": "zip", b"BZh": "bzip2", b"PAR1": "parquet"}
_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Record:
    """A JSON object. Its accessors raise errors that name the file, the line and the key."""

    place: str
    fields: Mapping[str, Any]
    path: str = ""

    def __contains__(self, key: str) -> bool:
        return self.fields.get(key) is not None

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.place}: `{self.path}{key}` {problem}")

    def text(self, key: str, default: str | None = None, blank: bool = False) -> str:
        """Required unless there is a default. With `blank`, it may be empty."""
        if key not in self:
            if default is None:
                raise self.error(key, "is missing; add it")
            return default
        text = self.as_text(key, self.fields[key])
        if not text and default is None and not blank:
            raise self.error(key, "is empty; fill it in or remove the row")
        return text

    def identifier(self, key: str) -> str:
        """Any string, exactly as written."""
        self.text(key, blank=True)
        return str(self.fields[key])

    def as_text(self, key: str, value: Any) -> str:
        """Numbers read as they were written, and booleans as yes and no."""
        if isinstance(value, bool):
            return "yes" if value else "no"
        if not isinstance(value, str):
            raise self.error(key, f"must be text, and is {json.dumps(value)[:40]}")
        return _SURROGATE.sub("\ufffd", value.strip())

    def items(self, key: str) -> list[Any]:
        """A list that may be absent."""
        value = self.fields[key] if key in self else []
        if not isinstance(value, list):
            raise self.error(key, "must be a list")
        return value

    def texts(self, key: str) -> list[str]:
        return [self.as_text(key, value) for value in self.items(key)]

    def children(self, key: str) -> list["Record"]:
        if not all(isinstance(value, dict) for value in self.items(key)):
            raise self.error(key, "must be a list of objects")
        return [Record(self.place, value, f"{self.path}{key}[{i}].") for i, value in enumerate(self.items(key))]


def read_records(path: Path) -> list[Record]:
    """Numbers are kept as the text that spelled them, so an answer of 3.10 stays 3.10."""
    text = _read_text(path)
    records, line, counted = [], 1, 0
    try:
        for start, value in _values(text):
            line, counted = line + text.count("\n", counted, start), start
            require(isinstance(value, dict), f"{path}:{line}: expected a JSON object with named fields")
            records.append(Record(f"{path}:{line}", value))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}:{error.lineno}: not valid JSON ({error.msg.lower()}, column {error.colno}); mend this line. "
            "JSON and JSON Lines are read"
        ) from error
    except RecursionError as error:
        raise InputError(f"{path}:{line}: the next record is nested too deeply; flatten it") from error
    return records


def read_by_id(path: Path) -> Iterator[tuple[str, Record]]:
    """Each record with its `id`. One that comes twice is refused."""
    places: dict[str, str] = {}
    for record in read_records(path):
        key = record.identifier("id")
        require(key not in places, f"{record.place}: the id {key!r} is also at {places.get(key)}; keep one of the two")
        places[key] = record.place
        yield key, record


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """The items of one top-level array, or a run of top-level values, each with its offset."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)

    def skip(position: int) -> int:
        space = _SPACE.match(text, position)
        return space.end() if space else position

    position = skip(0)
    in_array = text.startswith("[", position)
    position = skip(position + in_array)
    while not text.startswith("]", position) if in_array else position < len(text):
        try:
            value, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            line_end = text.find("\n", position)
            if not in_array and 0 <= line_end < error.pos and text[position:line_end].strip() != "{":
                raise json.JSONDecodeError("the record is cut short", text, line_end) from error
            raise
        yield position, value
        position = skip(end)
        if in_array and not text.startswith("]", position):
            if not text.startswith(",", position):
                raise json.JSONDecodeError("expecting ',' or ']'", text, position)
            position = skip(position + 1)
    if in_array and skip(position + 1) < len(text):
        raise json.JSONDecodeError("text after the end of the array", text, skip(position + 1))


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the path") from error
    for magic, kind in _ARCHIVES.items():
        require(not data.startswith(magic), f"{path}:1: is a {kind} file; unpack or convert it to JSON Lines")
    try:
        text = codecs.decode(data, json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: is not UTF-8; save the file as UTF-8") from error
    return text
