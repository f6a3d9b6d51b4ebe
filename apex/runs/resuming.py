"""Resuming a run that another version began, whose defaults may have differed from today's."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from apex import __version__
from apex.config.compose import Values, differences
from apex.config.overrides import key_of
from apex.config.redaction import redacted
from apex.config.trust import TRUST, amend_stored
from apex.core import InputError
from apex.runs.folder import REWARD_PRECISION, RunFolder, fixed_settings
from apex.runs.implied import configure

log = logging.getLogger(__name__)
_ABSENT: Any = object()


def continued(folder: RunFolder, values: Values, overrides: Sequence[str], config_dir: Path | None) -> Values:
    """Return the config of a command in `folder`: the run's own settings, but for those that the command changes.

    A run of this version, or a folder with none, gets `values` as they are.
    """
    if not folder.begun or folder.manifest()["version"] == __version__:
        return values
    stored = folder.config()
    try:
        repeated = configure([*_first_overrides(folder, values, overrides), f"{TRUST}=true"], config_dir)  # Not built.
    except InputError:  # The run's first command no longer composes, so every difference counts as a change.
        return values
    old, new, again = (_comparable(config) for config in (stored, values, repeated))
    named = tuple(f"{key_of(text)}." for text in overrides if "." in key_of(text))
    changed = {key for key in {*new, *again} if new.get(key) != again.get(key) or f"{key}.".startswith(named)}
    changed -= {key for key in new if REWARD_PRECISION.fullmatch(key) and not f"{key}.".startswith(named)}
    outdated = {key for key in {*old, *new} - changed if old.get(key) != new.get(key)}
    if not outdated:
        return values
    amend_stored(_with_stored({}, stored, outdated, changed), folder.path, (), None)  # It refuses code and servers.
    kept = _with_stored(values, stored, outdated, changed)
    log.info("%s keeps the settings that it began with: %s", folder.path, differences(kept, values))
    return dict(kept)


def _first_overrides(folder: RunFolder, values: Values, overrides: Sequence[str]) -> list[str]:
    """Return the overrides with which the run began. Release 0.1.0 recorded none, but named a run by its recipe."""
    if command := folder.manifest().get("command"):
        return [text for text in command if "=" in text or text.startswith("~")]
    same_recipe = values["name"] == folder.config()["name"]
    return [text for text in overrides if same_recipe and key_of(text) in ("experiment", "data")]


def _comparable(values: Values) -> Values:
    """Return, by dotted key and with secrets hidden, the settings that a result depends on."""
    return fixed_settings(redacted(values)) | {"rl.steps": values["rl"]["steps"]}


def _with_stored(node: Any, stored: Any, outdated: Collection[str], changed: Collection[str], path: str = "") -> Any:
    """Return `node` with the stored value, or its absence, at each `outdated` key. `changed` keys stay as they are."""
    if not any(f"{key}.".startswith(path) for key in outdated):
        return node
    if not isinstance(stored, dict) or not (isinstance(node, dict) or node is _ABSENT):
        return node if any(f"{key}.".startswith(path) for key in changed) else stored
    node = {} if node is _ABSENT else node
    merged = {
        name: _with_stored(node.get(name, _ABSENT), stored.get(name, _ABSENT), outdated, changed, f"{path}{name}.")
        for name in {**node, **stored}
    }
    return {name: value for name, value in merged.items() if value is not _ABSENT}
