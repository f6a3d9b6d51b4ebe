"""Using a config that a run, a model or an index stored.

It may be someone else's, so it is data: it builds only this package's own parts, and reaches only the servers that the
user names.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from apex.config.compose import CONF_FOLDERS, Values, amend
from apex.config.overrides import key_of
from apex.config.redaction import HIDDEN
from apex.core.errors import InputError, require

TRUST = "trust_remote_code"
TRAINING_PARTS = ("reward", "schedule", "credit", "rl", "controller", "warm_start_stage", "planner_stage")
"""The sections whose parts only training builds."""
_HARMLESS_OPTIONS = frozenset({"dtype", "enforce_eager", "max_num_seqs", "max_num_batched_tokens", "seed"})
"""The keys of an engine's `options` that are safe. Others of vLLM's can name code to run."""

_Path = tuple[str, ...]


def amend_stored(
    stored: Values, folder: Path, overrides: Sequence[str], config_dir: Path | None, unused: Collection[str] = ()
) -> Values:
    """Return the config that `folder` stored, under the user's overrides, and refuse what is unsafe in it.

    The `unused` sections are not checked, so nothing may be built from them. Among the overrides,
    `trust_remote_code=true` lets it build any class that it names.
    """
    overrides, trusted = split_consent(overrides)
    values, named = amend(stored, overrides, config_dir), [tuple(key_of(text).split(".")) for text in overrides]
    for path, value in _leaves({section: node for section, node in values.items() if section not in unused}):
        if not any(path[: len(own)] == own for own in named):
            _check(folder, path, value, trusted)
    return values


def split_consent(overrides: Sequence[str]) -> tuple[list[str], bool]:
    """Return the overrides without `trust_remote_code`, and whether that is true."""
    consent = [text.partition("=")[2].lower() for text in overrides if key_of(text) == TRUST]
    require(set(consent) <= {"true", "false"}, f"{TRUST} must be true or false")
    return [text for text in overrides if key_of(text) != TRUST], consent[-1:] == ["true"]


def check_stored(stored: Values, folder: Path, trusted: bool) -> None:
    """Refuse what is unsafe in settings that `folder` stored."""
    for path, value in _leaves(stored):
        _check(folder, path, value, trusted)


def _check(folder: Path, path: _Path, value: Any, trusted: bool) -> None:
    key = ".".join(path)
    if HIDDEN.search(str(value)) and "url" not in path:
        raise InputError(
            f"{folder}: {key} may be a secret or a local path, so it was not stored; give it again, as {key}=VALUE"
        )
    if "url" in path and value is not None:
        raise InputError(
            f"{folder}: its config names the server {str(value).partition('?')[0].rpartition('@')[2][:200]!r}, which "
            f"would get your questions and your token; name the server to use, as {key}=URL"
        )
    if not trusted and (risk := _risk(path, value)):
        raise InputError(f"{folder}: {key} is {str(value)[:200]!r}, which {risk}; if you trust it, add {TRUST}=true")


def _risk(path: _Path, value: Any) -> str:
    if "_target_" in path and value not in _own_parts():
        return "is not one of this package's parts, and would run as code"
    if "options" in path[:-1] and path[path.index("options") + 1] not in _HARMLESS_OPTIONS:
        return "is an option that may run code"
    if path == ("cache", "path") and value:
        return "is a file that would be written"
    return ""


@cache
def _own_parts() -> frozenset[str]:
    """Return the classes that the built-in configs name, less the shared stages.

    Trusting a prefix would not do, since this package's functions and stages also delete files and import code.
    """
    texts = (path.read_text(encoding="utf-8") for folder in CONF_FOLDERS for path in folder.rglob("*.yaml"))
    names = {name for text in texts for name in re.findall(r"_target_: ([\w.]+)", text)}
    return frozenset(name for name in names if ".stages." not in name)


def _leaves(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, (*path, str(key)))
    else:
        yield path, value
