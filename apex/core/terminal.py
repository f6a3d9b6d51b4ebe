"""Keeps control codes off the terminal. A passage, a question or a model's reply could redraw the screen with them."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO, cast

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")
"""All control characters but the tab and the newline, and the two marks that make text run backwards."""


def printable(text: str) -> str:
    r"""Return the text with each control character spelled out, as in `\u001b`. JSON keeps its meaning under this."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(text: str) -> str:
    """Return the text as one printable line, so that no part of it can pass for a line of ours."""
    return printable(" ".join(text.split()))


@contextmanager
def printable_stdout() -> Iterator[None]:
    """Make all that is written to standard output `printable`."""
    with redirect_stdout(cast(TextIO, _PrintableStream(sys.stdout))):
        yield


class _PrintableStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(printable(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
