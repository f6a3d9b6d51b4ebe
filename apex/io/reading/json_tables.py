"""A JSON file that is one object around its rows: `{"data": [...]}`, or a list for each column."""

from collections.abc import Set
from typing import Any

from apex.core.errors import require
from apex.io.reading.record import Record, normalize_key

_ROWS = ("data", "rows", "examples", "questions", "items")
_NOTES = ("id", "_id", "title")
"""Known fields that may describe a whole file as well as a record."""


def inner_rows(whole: Record, known: Set[str]) -> list[dict[str, Any]]:
    """Return the rows that the object holds, or none if it is a record itself. `known` names a record's fields."""
    return _wrapped(whole, known) or _from_columns(whole, known)


def _wrapped(whole: Record, known: Set[str]) -> list[dict[str, Any]]:
    """Return the one list of records in an object that has no field of a record, whatever else stands beside it."""
    lists = {
        key: rows
        for key, rows in whole.fields.items()
        if isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows)
    }
    tables = [key for key in lists if key in _ROWS] or [
        key
        for key, rows in lists.items()
        if not _is_mapped_into(key, known) and set(map(normalize_key, rows[0])).difference(_NOTES) & known
    ]
    if not tables or whole.fields.keys() & known - {*tables, *_NOTES}:
        return []
    require(len(tables) < 2, f"{whole.place}: `{tables[0]}` and `{tables[-1]}` both hold rows; give each its own file")
    return lists[tables[0]]


def _from_columns(whole: Record, known: Set[str]) -> list[dict[str, Any]]:
    """Return the rows of an object whose known fields are all columns."""
    columns = {key: cells for key, value in whole.fields.items() if (cells := _column(value))}
    named = [key for key in whole.fields if key in known]
    if not named or any(key not in columns or _is_mapped_into(key, known) for key in named):
        return []
    if all(isinstance(columns[key][0], dict) for key in named):  # Those are records, with ids of their own.
        return []
    count = len(columns[named[0]])
    for key in named:
        if len(columns[key]) != count:
            raise whole.error(key, f"has {len(columns[key])} values, and `{named[0]}` has {count}; give one per row")
    kept = {whole.names.get(key, key): cells for key, cells in columns.items() if len(cells) == count}
    return [dict(zip(kept, row, strict=True)) for row in zip(*kept.values(), strict=True)]


def _is_mapped_into(key: str, known: Set[str]) -> bool:
    """Whether a path such as `turns.0` leads into this field, which makes it a part of a record."""
    return any(path.startswith(f"{key}.") for path in known)


def _column(value: Any) -> list[Any]:
    """Return the cells of a list, or of an object keyed by row numbers, as pandas writes a column."""
    if isinstance(value, dict) and "0" in value and all(map(str.isdecimal, value)):
        return list(value.values())
    return value if isinstance(value, list) else []
