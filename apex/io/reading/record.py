"""One row of a file, with accessors whose errors name the file, the line and the key."""

import ast
import datetime
import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from apex.core.errors import InputError

_SURROGATE = re.compile("[\ud800-\udfff]")
_TRUE = ("yes", "y", "true", "1")


@lru_cache(maxsize=1024)
def normalize_key(name: str) -> str:
    """Normalise the case and spaces of a field's name: " Golden Answers" becomes `golden_answers`."""
    return re.sub(r"[\s-]+", "_", name.replace("\ufeff", "").strip()).casefold()


@dataclass(frozen=True)
class Formatted:
    """A number in a spreadsheet, which shows it one way and stores it another."""

    shown: str
    stored: str


@dataclass(frozen=True)
class Record:
    """A row of a file, or an object nested in one. `place` says where it is, as `FILE:LINE`."""

    place: str
    fields: Mapping[str, Any]
    path: str = ""
    """The path of this object within its row."""
    flat: bool = False
    """Whether it is a row of a table, whose cells hold lists, numbers and booleans as text."""
    names: Mapping[str, str] = field(default_factory=dict)
    """What the file calls each key."""

    @classmethod
    def row(cls, place: str, fields: Mapping[str, Any]) -> "Record":
        """Make the record of a whole row, with its keys normalised by `normalize_key`."""
        tidied = {normalize_key(key): value for key, value in fields.items()}
        if len(tidied) < len(fields):
            twins = [key for key in fields if sum(normalize_key(key) == normalize_key(other) for other in fields) > 1]
            raise InputError(f"{place}: `{twins[0]}` and `{twins[1]}` name the same field; remove or rename one")
        return cls(place, tidied, names=dict(zip(tidied, fields, strict=True)))

    def __contains__(self, key: str) -> bool:
        return self.fields.get(key) is not None

    def first(self, *keys: str) -> str:
        """Return the first of these keys that has a value, else the first that is there at all, else the first."""
        present = [key for key in keys if key in self.fields]
        for key in present:
            if self.fields[key] is not None:
                return key
        return (present or keys)[0]

    def error(self, key: str, problem: str) -> InputError:
        """Return an error that names the file, the line and this key."""
        return InputError(f"{self.place}: `{self.path}{self.names.get(key, key)}` {problem}")

    def text(self, key: str, default: str | None = None, blank: bool = False) -> str:
        """Return a field as text. Without a default it must be present and, unless `blank`, not empty."""
        value = self.fields.get(key)
        if value is None and not (self.flat and key in self.fields):
            if default is None:
                raise self.error(key, "is missing; add it")
            return default
        text = "" if value is None else self.as_text(key, value)
        if not text and default is None and not blank:
            raise self.error(key, "is empty; fill it in or remove the row")
        return text

    def identifier(self, key: str) -> str:
        """Return an id exactly as it is written. In a table, the spaces around it are dropped."""
        text, value = self.text(key, blank=not self.flat), self.fields[key]
        if isinstance(value, Formatted):
            return value.stored
        return _SURROGATE.sub("\ufffd", value) if isinstance(value, str) and not self.flat else text

    def as_text(self, key: str, value: Any) -> str:
        """Convert a value to text, with booleans as yes and no. Errors name `key`."""
        if isinstance(value, str):
            return value.strip() if value.isascii() else _SURROGATE.sub("\ufffd", value.strip())
        if isinstance(value, Formatted):
            return value.shown
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, int | Decimal):
            return str(value)
        if isinstance(value, float) and abs(value) < 1e38:
            was_float32 = not value.is_integer() and float(np.float32(value)) == value
            return str(np.float32(value)) if was_float32 else f"{value:.15g}"
        if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
            raise self.error(key, f"is stored as a date or time ({value}), so its wording is lost; store it as text")
        found = f"the error {value}" if isinstance(value, Exception) else repr(value)[:40]
        raise self.error(key, f"must be text, and is {found}")

    def flag(self, key: str, default: bool = False) -> bool:
        """Return a field as a boolean, or `default` if it is absent or empty."""
        return self.as_flag(key, text) if (text := self.text(key, "")) else default

    def as_flag(self, key: str, text: str) -> bool:
        """Convert text such as "yes", "false" or "1" to a boolean. Errors name `key`."""
        if (word := text.casefold().removesuffix(".0")) not in (*_TRUE, "no", "n", "false", "0", ""):
            raise self.error(key, f"is {text[:40]!r}; make it true or false")
        return word in _TRUE

    def value(self, key: str) -> Any:
        """Return a field's value as `unpacked` gives it, or None if it is absent."""
        return self.unpacked(self.fields.get(key))

    def unpacked(self, value: Any) -> Any:
        """Parse a list or an object that was stored as JSON or Python text. Return any other value as it is."""
        if not isinstance(value, str) or value.strip()[:1] + value.strip()[-1:] not in ("[]", "{}"):
            return value
        try:
            found = _literal(value.strip())
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return value
        return found if isinstance(found, list | dict) else value

    def items(self, key: str) -> list[Any]:
        """Return a field that must be a list. An absent one is empty."""
        value = self.value(key) if key in self else []
        if not isinstance(value, list):
            raise self.error(key, "must be a list")
        return value

    def texts(self, key: str) -> list[str]:
        """Return the items of a list as text."""
        return [self.as_text(key, value) for value in self.items(key)]

    def prose(self, key: str) -> str:
        """Return a text that may be empty, or may be given as a list of sentences."""
        listed = isinstance(self.fields.get(key), list)
        return " ".join(filter(None, self.texts(key))) if listed else self.text(key, blank=True)

    def item_keys(self, key: str) -> set[str]:
        """Return the field names of the object under `key`, or of the objects in the list there."""
        items = value if isinstance(value := self.value(key), list) else [value]
        return {name for item in items if isinstance(item, dict) for name in item}

    def child(self, key: str) -> "Record":
        """Return the object under `key` as a record. An absent one is empty."""
        value = self.value(key) if key in self else {}
        if not isinstance(value, dict):
            raise self.error(key, "must be an object with named fields")
        return Record(self.place, value, f"{self.path}{key}.")

    def children(self, key: str) -> list["Record"]:
        """Return the records in a list of objects, or in an object of equally long lists, as Arrow stores one."""
        if isinstance(columns := self.value(key), dict):
            if not all(isinstance(c, list) for c in columns.values()) or len(set(map(len, columns.values()))) > 1:
                raise self.error(key, "must be a list of objects, or an object of equally long lists")
            values = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        else:
            values = self.items(key)
        if not all(isinstance(value, dict) for value in values):
            raise self.error(key, "must be a list of objects")
        return [Record(self.place, value, f"{self.path}{key}[{i}].") for i, value in enumerate(values)]


def _literal(text: str) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except ValueError:
        if len(text) > 1_000_000:
            raise
    # NumPy prints a list with no commas, and Python would read its items as one text.
    quoted = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?"""
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(re.sub(rf"({quoted})(\s++(?=['\"]))?", lambda m: m[1] + ("," if m[2] else ""), text))
