"""Reading and writing the text of overrides: their keys, their sweeps, and Hydra's grammar."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from apex.config.redaction import redacted_override
from apex.core.errors import InputError, require


def key_of(text: str) -> str:
    """Return the key that an override sets, adds or removes."""
    return text.partition("=")[0].lstrip("+~")


def within(key: str, sections: Iterable[str]) -> bool:
    """Whether a dotted key is one of these, or lies under one."""
    return f"{key}.".startswith(tuple(f"{name}." for name in sections))


def split_folder(arguments: Sequence[str | os.PathLike[str]]) -> tuple[Path | None, list[str]]:
    """Return the folder that the arguments begin with, as DIR or run=DIR, if they do, and the overrides."""
    first = arguments[0] if arguments else ""
    if isinstance(first, str) and (not first or ("=" in first and key_of(first) != "run" and not Path(first).exists())):
        return None, list(map(str, arguments))
    return Path(os.fspath(first).removeprefix("run=")), list(map(str, arguments[1:]))


def implying_files(overrides: Sequence[str]) -> list[str]:
    """Put `data=files` first if the overrides name a data file, and no data set or recipe."""
    keys = set(map(key_of, overrides))
    implied = keys & {"data.train", "data.eval"} and not keys & {"data", "experiment"}
    return ["data=files", *overrides] if implied else list(overrides)


def reading_files(overrides: Sequence[str]) -> list[str]:
    """Put `data=files` first, unless the overrides name other data."""
    return list(overrides) if "data" in map(key_of, overrides) else ["data=files", *overrides]


def choices(text: str) -> list[str]:
    """Return the overrides that a sweep, such as `a=1,2` or `a=range(3)`, stands for, or else the one given."""
    override = parse(text, sweeps=True)
    if not override.is_sweep_override():
        return [text]
    require(override.is_discrete_sweep(), f"{text}: list the values, as KEY=A,B or KEY=range(N)")
    values = list(dict.fromkeys(override.sweep_string_iterator()))
    require(values, f"{text}: has no value; give at least one")
    return [f"{override.get_key_element()}={value}" for value in values]


def parse(text: str, sweeps: bool = False) -> Override:
    """Parse an override by Hydra's grammar. A value that it cannot read, such as a path with brackets, is text."""
    key, equals, value = text.partition("=")
    shown = redacted_override(text)
    require(equals or text.startswith("~"), f"{shown!r} is not an override; write KEY=VALUE")
    items = [item.strip() for item in value[1:-1].split(",")] if value.startswith("[") and value.endswith("]") else None
    quoted = f"{key}={quote(value) if items is None else '[' + ','.join(map(quote, items)) + ']'}"
    for line in (quoted,) if key == "out" and value[:1] not in "'\"" else (text, quoted):
        try:
            override = OverridesParser.create().parse_override(line)
        except HydraException:
            continue
        require(
            sweeps or not override.is_sweep_override(),
            f"{shown}: a comma asks for several runs, which `apex compare` makes; for one, write a list as "
            f"{key}=[A,B], or quote the text",
        )
        return override
    raise InputError(f"{shown!r} is not an override; write KEY=VALUE")


def quote(text: str) -> str:
    """Quote a text for use as the value of an override."""
    return "'" + re.sub(r"(\\*)('|$)", lambda m: 2 * m[1] + ("\\'" if m[2] else ""), text) + "'"
