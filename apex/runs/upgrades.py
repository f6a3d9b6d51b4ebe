"""Opening a stored config after keys or stages were added to the schema, and keeping its hashes."""

import copy
from typing import Any

from apex.runs.compose import Values

ADDED_KEYS: dict[str, Any] = {"data.encoding": None, "cache.semantic.max_wrong": 0.05}
"""Each dotted key that the first release lacked, with the value that a run stored without it is given."""
ADDED_STAGES: set[str] = set()
"""The `_target_` of each such stage. With the keys at those values, it must not apply."""
_ONLY_FOR = {"data.encoding": "envs.datasets.Files"}
"""The `_target_` that takes an added key, where its section may also hold others."""


def upgraded(stored: Values) -> Values:
    values = copy.deepcopy(stored)
    for key, value in ADDED_KEYS.items():
        section, leaf = _holder(values, key)
        if section.get("_target_") == _ONLY_FOR.get(key):
            section.setdefault(leaf, value)
    return values


def as_first_released(values: Values) -> Values:
    """What is hashed and compared, so that a new key neither blocks a resume nor has a finished stage run again."""
    values = copy.deepcopy(values)
    for key, value in ADDED_KEYS.items():
        section, leaf = _holder(values, key)
        if leaf in section and section[leaf] == value:
            del section[leaf]
    if "stages" in values:
        values["stages"] = [stage for stage in values["stages"] if stage.get("_target_") not in ADDED_STAGES]
    return values


def _holder(values: Values, key: str) -> tuple[Values, str]:
    """An empty one where the section is null."""
    *parents, leaf = key.split(".")
    for name in parents:
        values = values[name] if isinstance(values.get(name), dict) else {}
    return values, leaf
