"""A comparison's folder: which runs make which arm, and the tables and report drawn from them."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import Any

from apex.analysis import exports
from apex.analysis.comparison import compare
from apex.analysis.tables import comparison_tables
from apex.core.errors import require
from apex.core.hashing import digest
from apex.io.storage import is_record, json_text, read_versioned, write_json, write_texts
from apex.runs.finished import MOST_ROLLOUTS, read_finished
from apex.runs.folder import RunFolder, claimed, fixed_settings

FORMAT = 1
Arms = Mapping[str, Sequence[Path]]
"""Each arm's run folders."""


class ComparisonFolder:
    """The folder of a comparison, with its record, its tables and its report."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self._record = self.path / "comparison.json"

    @property
    def exists(self) -> bool:
        """Whether the folder holds a comparison."""
        return is_record(self._record, "arms", "baseline", "failed", "sets")

    def read(self) -> dict[str, Any]:
        """Read `comparison.json`."""
        return read_versioned(self._record, FORMAT)

    def members(self) -> dict[str, list[Path]]:
        """Return each arm's run folders."""
        return {arm: [(self.path / name).resolve() for name in names] for arm, names in self.read()["arms"].items()}

    def locked(self) -> AbstractContextManager[None]:
        """Return a context in which no other process may write to the folder."""
        return claimed(self.path, self.exists, "a comparison")

    def require_only(self, is_ours: Callable[[Path], bool]) -> None:
        """Refuse a folder that holds a comparison of other runs, whose tables would be lost."""
        for path in chain(*self.members().values()) if self.exists else ():
            require(is_ours(path), f"out={self.path}: holds another comparison, with {path}; give another out")

    def begin(self) -> None:
        """Mark the folder as a comparison's, if it is not one yet."""
        if not self.exists:
            write_json(self._record, {"format": FORMAT, "arms": {}, "baseline": None, "failed": {}, "sets": {}})

    def render_files(self, members: Arms, baseline: str | None, failed: Mapping[str, str]) -> dict[str, str]:
        """Return each file's text by name. Nothing is written, so runs that cannot be paired leave no folder."""
        from apex.analysis.report import comparison_report

        each = max(1, MOST_ROLLOUTS // max(1, sum(map(len, members.values()))))
        arms = {arm: [read_finished(RunFolder(path), each) for path in paths] for arm, paths in members.items()}
        # Paths are relative, so that the folder can be moved together with its runs.
        names = {arm: [os.path.relpath(p.resolve(), self.path.resolve()) for p in ps] for arm, ps in members.items()}
        record = {"format": FORMAT, "arms": names, "baseline": baseline, "failed": failed}
        record |= compare(arms, baseline if baseline in arms else None) if arms else {"sets": {}}
        tables = comparison_tables(record)
        return {
            self._record.name: json_text(record),
            "comparison.md": exports.markdown(tables),
            "comparison.tex": exports.latex(tables),
            "comparison.csv": exports.spreadsheet(record),
            "report.html": comparison_report(self.path.name, arms, record),
        }

    def write(self, files: Mapping[str, str]) -> None:
        """Write the files that `render_files` gave."""
        write_texts({self.path / name: text for name, text in files.items()})

    def redraw(self) -> None:
        """Write the tables and the report again, from the runs' own files."""
        record = self.read()
        require(record["arms"], f"{self.path}: has no finished run yet; run its `apex compare` again")
        with self.locked():
            self.write(self.render_files(self.members(), record["baseline"], record["failed"]))


def compare_folders(paths: Sequence[Path], out: Path | None = None, baseline: str | None = None) -> ComparisonFolder:
    """Compare finished runs. A comparison's folder stands for its runs."""
    named: dict[Path, str | None] = {}
    for path in paths:
        if (earlier := ComparisonFolder(path)).exists:
            named |= {run: arm for arm, runs in earlier.members().items() for run in runs}
        else:
            named.setdefault(path.expanduser().resolve(), None)
    require(named, f"{paths[0]}: has no finished run yet; run its `apex compare` again")
    members = _arms_of(named)
    baseline = find_arm(baseline, list(members))
    folder = ComparisonFolder(out or Path(f"runs/compare-{digest(sorted(map(str, named)), 8)}"))
    files = folder.render_files(members, baseline, {})
    with folder.locked():
        folder.require_only(named.__contains__)
        folder.write(files)
    return folder


def _arms_of(named: Mapping[Path, str | None]) -> Arms:
    """Group runs that differ only in their seed into arms. An arm with no name gets that of its first folder."""
    arms: dict[str, list[Path]] = {}
    recipes: dict[str, tuple[str, set[int]]] = {}
    for path, given in named.items():
        recipe, seed = _recipe(RunFolder(path))
        arm = next((arm for arm, (known, seeds) in recipes.items() if known == recipe and seed not in seeds), None)
        if arm is None:
            stem = re.sub(rf"[-_]?seed[-_=]?{seed}$", "", path.name) or path.parent.name
            arm = next(n for n in (given or stem, f"{path.parent.name}/{stem}", str(path)) if n not in arms)
        arms.setdefault(arm, []).append(path)
        recipes.setdefault(arm, (recipe, set()))[1].add(seed)
    return arms


def _recipe(folder: RunFolder) -> tuple[str, int]:
    """Return a hash of all that makes a run but its seed, and the seed."""
    values, manifest = folder.config(), folder.manifest()
    inputs = [entry["sha256"] for entry in manifest["inputs"] if entry["role"] != "run"]
    code = [entry.get("code") for entry in manifest["stages"].values()]
    seed = values["seed"]
    settings = {k: v for k, v in fixed_settings(values).items() if k not in ("seed", "retriever.seed") or v != seed}
    return digest([settings, values["rl"]["steps"], inputs, code]), seed


def find_arm(wanted: str | None, arms: Sequence[str]) -> str | None:
    """Return the arm that `--baseline` names, in full or by its value alone, as `apex` for `reward=apex`."""
    if wanted is None or wanted in arms:
        return wanted
    found = {arm for arm in arms if arm.rpartition("=")[2] == wanted}
    require(len(found) == 1, f"--baseline {wanted}: name one of the arms: {', '.join(dict.fromkeys(arms))}")
    return found.pop()
