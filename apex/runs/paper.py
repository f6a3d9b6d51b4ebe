"""The folder `paper` of a run or a comparison, and the names that the user has given its rows."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from apex.analysis.comparison import run_row
from apex.analysis.finished_run import Arms
from apex.core.errors import InputError, require
from apex.io.storage import json_text, read_versioned, remove, write_files
from apex.runs.finished import read_finished, read_results
from apex.runs.folder import RunFolder

log = logging.getLogger(__name__)
FORMAT = 1
PAPER = "paper"
Files = dict[Path, str | bytes]
"""Each file's content, by path."""
_NAMES = "names.json"
_DRAWN = re.compile(r"table\.(md|tex)|(result|curve_(val_f1|(val_)?reward|\w+_loss))\.(pdf|svg|csv)")


def render_paper(out: Path, arms: Arms, sets: Mapping[str, Any], names: Mapping[str, str]) -> Files:
    """Return the files of `out/paper`. `names` come from `full_names`, and add to those that are stored there."""
    from apex.analysis.paper import paper_files

    rows = list(dict.fromkeys([*arms, *(row for found in sets.values() for row in found["rows"])]))
    chosen = _stored_names(out) | dict(names)
    labels = {row: chosen.get(row, row if row in arms else _baseline_label(row, list(arms), chosen)) for row in rows}
    for row in names.keys() - {*rows, *(f"({run_row(row)})" for row in rows)}:
        log.warning("--name %s: there is no such row; there are %s", row, ", ".join(rows))
    _require_distinct(labels.values())
    files = paper_files(arms, sets, labels)
    files |= {_NAMES: json_text({"format": FORMAT, "names": chosen})} if chosen else {}
    return {out / PAPER / name: content for name, content in files.items()}


def write_with_paper(out: Path, files: Files) -> None:
    """Write files of which some came from `render_paper`, and delete any older figure that they do not replace."""
    write_files(files)
    for path in (out / PAPER).glob("*"):
        if path not in files and _DRAWN.fullmatch(path.name):
            remove(path)


def write_run_paper(folder: RunFolder, names: Mapping[str, str]) -> None:
    """Write the table and the figures of one finished run."""
    run = read_finished(folder)
    names = full_names(names, [run.method], baselines_of(folder))
    write_with_paper(folder.path, render_paper(folder.path, {run.method: [run]}, read_results(folder)["sets"], names))


def baselines_of(folder: RunFolder) -> list[str]:
    """Return the rows that a run has beside its method's."""
    results = read_results(folder)
    return [row for found in results["sets"].values() for row in found["rows"] if row != results["method"]]


def _stored_names(out: Path) -> dict[str, str]:
    path = out / PAPER / _NAMES
    names = read_versioned(path, FORMAT).get("names") if path.exists() else {}
    if not (isinstance(names, dict) and all(isinstance(name, str) for name in names.values())):
        raise InputError(f"{path}: `names` must give a text for each row; correct it, or delete the file")
    return names


def _baseline_label(row: str, arms: Sequence[str], names: Mapping[str, str]) -> str:
    """Return a baseline's name, and after it the names of its arms if it is not that of all."""
    base, listed = run_row(row), row.removesuffix(")").partition(": ")[2]
    is_taken = not listed and base in {names.get(arm, arm) for arm in arms}
    name = names.get(f"({base})", f"({base})" if is_taken else base)
    holders = [names.get(arm) or arm for arm in arms if f", {arm}, " in f", {listed}, "]
    return f"{name} ({', '.join(holders) or listed})" if name and listed else name


def _require_distinct(labels: Iterable[str]) -> None:
    twice = [label for label, count in Counter(labels).items() if label and count > 1]
    require(not twice, f"--name: two rows would be called {''.join(twice[:1])!r}; give each a name of its own")


def full_names(names: Mapping[str, str], arms: Iterable[str], baselines: Iterable[str]) -> dict[str, str]:
    """Return the names that `--name` gives, by each arm's full name, or by a baseline's in brackets."""
    rows = [*arms, *(f"({row})" for row in baselines)]
    rows += [row for row in names if row.startswith("(") and f"({run_row(row)})" in rows]  # Of some arms only.
    _require_distinct(names.values())
    return {find_row(wanted, rows, "--name"): name for wanted, name in names.items()}


def find_row(wanted: str, rows: Sequence[str], option: str) -> str:
    """Return the row that an option names: in full, by its value as `apex` for `reward=apex`, or without brackets."""
    if wanted in rows:
        return wanted
    found = {row for row in rows if row.rpartition("=")[2] == wanted} or {f"({wanted})"} & {*rows}
    require(len(found) == 1, f"{option} {wanted}: name one of these: {', '.join(dict.fromkeys(rows))}")
    return found.pop()
