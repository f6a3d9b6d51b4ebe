"""Opening a file, and reading its lines as text."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from apex.core.errors import InputError, require

MAX_RECORD = 16_000_000
"""The most characters that are held while looking for the end of a record."""
_BAD_BYTE = "\udfff"
"""Bytes that do not decode become this mark, which no text holds, so that the error can name their line."""
codecs.register_error("apex.mark", lambda error: (_BAD_BYTE, cast(UnicodeDecodeError, error).end))
_NAME_IT = "name its encoding, as data.encoding=cp1252 or --encoding cp1252, or save it as UTF-8"


def check_encoding(encoding: str | None) -> None:
    """Raise `InputError` unless Python knows this text encoding."""
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
    except LookupError as error:
        raise InputError(f"data.encoding: {encoding!r} is not an encoding; give one such as cp1252 or gbk") from error


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Open a file as bytes, decompressed if it is gzip."""
    try:
        with path.open("rb") as file:
            require(file.seekable(), f"{path}: is a pipe, and data is read more than once; save it to a file")
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if head(file).startswith(b"\x1f\x8b") else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}:1: is a damaged gzip file ({error}); copy or download it again") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}); check the path") from error


def head(file: IO[bytes]) -> bytes:
    """Return the first bytes of a file that is at its start, and rewind it."""
    start = file.read(4096)
    file.seek(0)
    return start


def lines(file: IO[bytes], path: Path, encoding: str | None = None, fix: str = _NAME_IT) -> Iterator[str]:
    """Yield each line, or parts of one that is too long. A byte-order mark overrides `encoding`."""
    marked = json.detect_encoding(head(file))
    encoding = encoding if encoding and marked == "utf-8" else marked
    text, number = io.TextIOWrapper(file, encoding, errors="apex.mark"), 1
    while line := text.readline(MAX_RECORD + 1):
        if "\0" in line:
            raise InputError(f"{path}:{number}: holds a NUL byte, so it is damaged or is not text; save it again")
        if _BAD_BYTE in line:
            raise InputError(f"{path}:{number}: is not {encoding.removesuffix('-sig').upper()}; {fix}")
        yield line
        number += line.endswith("\n")


def too_large(place: str) -> InputError:
    """Return the error for a record that is longer than `MAX_RECORD`."""
    return InputError(f"{place}: a record is longer than {MAX_RECORD:,} characters; split it, or close what it opens")


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the whole text of a file, gzipped or not."""
    with opened(path) as file:
        return "".join(lines(file, path, encoding))
