"""Telling which of a file's fields its layout did not read, so that no label is dropped in silence."""

from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from typing import Any

from apex.core import Example
from apex.io.reading import Record

_MOST_NAMED = 20


class UnreadFields:
    """The fields that held something in some record, and that were never looked at."""

    def __init__(self, mapped: Set[str]) -> None:
        self._read = set(mapped)
        self._filled: dict[str, str] = {}

    def parse(self, parse: Callable[[Record, str], Example | None], record: Record, number: str) -> Example | None:
        """Parse the record, and note what was read of it."""
        self._filled |= {k: record.names.get(k, k) for k, v in record.fields.items() if v not in (None, "", [], {})}
        return parse(replace(record, fields=_Watched(record.fields, self._read)), number)

    def warnings(self) -> Iterator[str]:
        """Yield a warning that names the unread fields, if there are any."""
        if names := [f"`{name[:40]}`" for key, name in self._filled.items() if key not in self._read]:
            more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
            yield (
                f"these fields are not read: {', '.join(names[:_MOST_NAMED])}{more}. If one is a label, give "
                "data.fields.question=PATH and its path as data.fields.answer, .kind, .plan, .texts or .titles"
            )


class _Watched(dict[str, Any]):
    def __init__(self, fields: Any, read: set[str]) -> None:
        super().__init__(fields)
        self._read = read

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None, /) -> Any:
        self._read.add(key)
        return super().get(key, default)
