"""From a file's bytes to its text, a piece at a time."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from apex.core.errors import InputError, require
from apex.core.reading.limits import MAX_RECORD, too_large

_PIECE = 1 << 20
_NOT_WESTERN = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]|[\xc0-\xff]{4}")
"""UTF-8's commonest sequences, or a word in another alphabet."""


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Unpacked, if it is gzip."""
    try:
        with path.open("rb") as file:
            require(file.seekable(), f"{path}: is a pipe, and data is read more than once; save it to a file")
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if head(file).startswith(b"\x1f\x8b") else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}:1: is a damaged gzip file ({error}); copy or download it again") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}); check the path") from error


def head(file: IO[bytes]) -> bytes:
    start = file.read(512)
    file.seek(0)
    return start


def pieces(file: IO[bytes], path: Path) -> Iterator[str]:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, with every line end as a newline."""
    encoding = str(json.detect_encoding(head(file)))
    line, plain = 1, True
    decoder: codecs.IncrementalDecoder = codecs.getincrementaldecoder(encoding)()
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    while True:
        data = file.read(_PIECE)
        held = decoder.getstate()[0]
        try:
            try:
                text = decoder.decode(data, not data)
            except UnicodeDecodeError as error:
                plain = plain and error.object[: error.start].isascii()
                if encoding != "utf-8" or not plain or _NOT_WESTERN.search(held + data):
                    raise
                encoding, decoder = "cp1252", codecs.getincrementaldecoder("cp1252")()
                text = decoder.decode(held + data)
            if encoding == "cp1252" and (found := _NOT_WESTERN.search(data)):
                raise UnicodeDecodeError(encoding, data, found.start(), found.end(), "")
        except UnicodeDecodeError as error:
            line += error.object[: error.start].count(b"\n")
            raise InputError(
                f"{path}:{line}: is neither UTF-8 nor Windows-1252 throughout; save the file as UTF-8"
            ) from error
        text = newlines.decode(text, not data)
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise InputError(f"{path}:{line}: holds a NUL byte, so it is damaged or is not text; save it again")
        plain, line = plain and text.isascii(), line + text.count("\n")
        yield text
        if not data:
            return


def lines(texts: Iterable[str], path: Path) -> Iterator[str]:
    rest, number = "", 1
    for text in texts:
        *whole, rest = (rest + text).split("\n")
        yield from (f"{line}\n" for line in whole)
        number += len(whole)
        if len(rest) > MAX_RECORD:
            raise too_large(f"{path}:{number}")
    if rest:
        yield rest


def read_text(path: Path) -> str:
    with opened(path) as file:
        return "".join(lines(pieces(file, path), path))
