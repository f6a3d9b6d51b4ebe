"""Reading any other layout, given the paths of its fields."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from apex.core.errors import require
from apex.io.reading import Record, normalize_key


class FieldMap:
    """A mapping from our field names to paths in a user's records.

    A path is names joined by dots. At a list, a number picks one item, and a name goes on into each of them.
    """

    def __init__(self, paths: Mapping[str, str], key: str, allowed: Sequence[str], needed: str) -> None:
        for name in paths:
            close = difflib.get_close_matches(name, allowed, n=1)
            fix = f"did you mean {close[0]}?" if close else f"use: {', '.join(allowed)}"
            require(name in allowed, f"{key}.{name} is not a field; {fix}")
        require(needed in paths, f"{key}.{needed} is missing; give the path of the {needed}")
        self._paths, self._key, self._needed = dict(paths), key, needed
        self.columns = {normalize_key(name) for path in paths.values() for name in (path, path.partition(".")[0])}
        self._unseen = set(paths)

    def fits(self, record: Record) -> bool:
        """Whether the record has the path of the one required field."""
        path = self._paths[self._needed]
        return normalize_key(path) in record.fields or self._follow(record, record.fields, path.split(".")) is not None

    def apply(self, record: Record) -> Record:
        """Return a record that has the mapped values under our field names."""
        fields = {name: self._value(record, path, name in ("text", "texts")) for name, path in self._paths.items()}
        self._unseen -= {name for name, value in fields.items() if value not in (None, []) and _holds_any(value)}
        return Record(record.place, fields, flat=record.flat, names=self._paths)

    def check_used(self, path: str) -> None:
        """Refuse a path that found nothing in any record. Call it after a file's last record."""
        for name in sorted(self._unseen):
            require(False, f"{path}: no record has `{self._paths[name]}`; fix {self._key}.{name}, or take it out")

    def finds_no_answers(self, record: Record) -> bool:
        """Whether no field's name even resembles the answer's path, which means a test file and not a typo."""
        start = normalize_key(self._paths.get("answer", "").partition(".")[0])
        return bool(start) and not difflib.get_close_matches(start, [name.partition(".")[0] for name in record.fields])

    def _value(self, record: Record, path: str, prose: bool) -> Any:
        if normalize_key(path) in record.fields:
            return record.fields[normalize_key(path)]
        return self._follow(record, record.fields, path.split("."), prose)

    def _follow(self, record: Record, value: Any, names: Sequence[str], prose: bool = False) -> Any:
        """Return the value at a path. With `prose`, an item's list of sentences is joined into one text."""
        if not names:
            return value
        value = record.unpacked(value)
        if isinstance(value, Mapping):
            inner = next((v for key, v in value.items() if normalize_key(str(key)) == normalize_key(names[0])), None)
            return self._follow(record, value.get(names[0], inner), names[1:], prose)
        if not isinstance(value, list):
            return None
        if names[0].isdecimal():
            return self._follow(record, value[int(names[0])], names[1:], prose) if int(names[0]) < len(value) else None
        found = [self._follow(record, item, names, prose) for item in value]
        if prose and len(names) == 1:
            found = [" ".join(record.as_text(names[0], s) for s in f) if isinstance(f, list) else f for f in found]
        return [leaf for item in found for leaf in (item if isinstance(item, list) else ["" if item is None else item])]


def _holds_any(value: Any) -> bool:
    return not isinstance(value, list) or any(item != "" for item in value)
