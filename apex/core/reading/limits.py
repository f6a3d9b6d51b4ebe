"""How large and how deep a record may be."""

from typing import Any

from apex.core.errors import InputError

MAX_RECORD = 16_000_000
"""In characters."""
MAX_DEPTH = 32


def too_large(place: str) -> InputError:
    return InputError(f"{place}: a record is longer than {MAX_RECORD:,} characters; split it, or close what it opens")


def too_deep(place: str) -> InputError:
    return InputError(f"{place}: a record is nested too deeply (over {MAX_DEPTH} levels); flatten it")


def check_shape(value: Any, place: str) -> None:
    level, size = [value], 0
    for _ in range(MAX_DEPTH + 1):
        size += sum(len(item) for item in level if isinstance(item, str | bytes))
        if size > MAX_RECORD:
            raise too_large(place)
        nested = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not nested:
            return
        level = [item for items in nested for item in items]
    raise too_deep(place)
