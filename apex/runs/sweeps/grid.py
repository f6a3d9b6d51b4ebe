"""Expanding a command line with sweeps into the runs of a comparison. An arm's runs differ only in `seed`."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from apex.config.compose import Values
from apex.config.overrides import choices, key_of
from apex.config.redaction import redacted_override
from apex.config.schema import validate
from apex.core.errors import require
from apex.core.hashing import digest
from apex.runs.implied import configure
from apex.runs.recipe import idle_warnings

log = logging.getLogger(__name__)
_LONGEST_NAME = 80


@dataclass(frozen=True)
class Cell:
    """One run of a grid: its arm, its name and its config."""

    arm: str
    name: str
    """The name of its folder."""
    values: Values
    overrides: tuple[str, ...] = ()
    config_dir: Path | None = None


def grid(
    overrides: Sequence[str], arms: Mapping[str, Sequence[str]] | None = None, config_dir: Path | None = None
) -> list[Cell]:
    """Return a run for every combination of the swept values, in each named arm. Every config is checked."""
    cells, warnings = [], list[str]()
    for title, own in (arms or {"": ()}).items():
        axes = list((_axes(overrides) | _axes(own)).values())
        for chosen in product(*sorted(axes, key=lambda axis: key_of(axis[0]) == "seed")):
            values = configure(chosen, config_dir)
            swept = [
                text for axis in axes if len(axis) > 1 for text in chosen if text in axis and key_of(text) != "seed"
            ]
            arm = " ".join(filter(None, (title, *map(redacted_override, swept)))) or str(values["name"])
            config = validate(values)
            cells.append(Cell(arm, f"{_folder_name(arm)}_seed-{config.seed}", values, chosen, config_dir))
            warnings += (f"[{arm}] {warning}" for warning in idle_warnings(chosen, config))
    clashing = [name for name, count in Counter(cell.name.casefold() for cell in cells).items() if count > 1]
    require(not clashing, f"two runs would share the folder {''.join(clashing[:1])}; give the arms distinct names")
    for warning in dict.fromkeys(warnings):
        log.warning(warning)
    return cells


def _axes(overrides: Sequence[str]) -> dict[str, list[str]]:
    """Return each key's choices. As in Hydra, the last mention wins, but a sweep is never dropped that way."""
    axes: dict[str, list[str]] = {}
    for text in overrides:
        require(len(axes.pop(key_of(text), ())) < 2, f"{key_of(text)} is given twice; list its values once, as KEY=A,B")
        axes[key_of(text)] = choices(text)
    return axes


def _folder_name(arm: str) -> str:
    """Return a name that is safe in a shell and in an override. One that had to lose something ends in a hash."""
    name = arm.replace("=", "-").replace(" ", "_")
    safe = re.sub(r"[^\w.-]+|^[.-]", "_", name, flags=re.ASCII)[-_LONGEST_NAME:]
    return name if safe == name else f"{safe.strip('_.-')}_{digest(arm, 6)}"
