"""A comparison's folder: which runs make which arm, and the tables and report drawn from them."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from apex.analysis import exports
from apex.analysis.comparison import compare
from apex.analysis.tables import comparison_tables
from apex.core.errors import require
from apex.core.hashing import digest
from apex.io.storage import is_record, json_text, read_versioned, write_json
from apex.runs.finished import MOST_ROLLOUTS, read_finished
from apex.runs.folder import RunFolder, claimed
from apex.runs.paper import Files, baselines_of, find_row, full_names, render_paper, write_with_paper
from apex.runs.sweeps.differences import other_differences, recipe_settings

FORMAT = 1
Arms = Mapping[str, Sequence[Path]]
"""Each arm's run folders."""


@dataclass(frozen=True)
class Request:
    """How the user has asked to see a comparison."""

    baseline: str | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    """What the paper's table and figures call some of the rows."""
    command: Sequence[str] = ()
    """The arguments of the `apex` command that makes the comparison again."""

    def among(self, arms: Sequence[str], rows: Iterable[str]) -> "Request":
        """Return it with each name in full, and refuse one that is not among these arms, or the runs' other rows."""
        baseline = self.baseline and find_row(self.baseline, arms, "--baseline")
        return replace(self, baseline=baseline, names=full_names(self.names, arms, rows))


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

    def render_files(self, members: Arms, request: Request, failed: Mapping[str, str]) -> Files:
        """Return each file's content. Nothing is written, so runs that cannot be paired leave no folder."""
        from apex.analysis.report import comparison_report

        each = max(1, MOST_ROLLOUTS // max(1, sum(map(len, members.values()))))
        folders = {arm: list(map(RunFolder, paths)) for arm, paths in members.items()}
        arms = {arm: [read_finished(folder, each) for folder in runs] for arm, runs in folders.items()}
        # Paths are relative, so that the folder can be moved together with its runs.
        names = {arm: [os.path.relpath(p.resolve(), self.path.resolve()) for p in ps] for arm, ps in members.items()}
        baseline = request.baseline
        record: dict[str, Any] = {"format": FORMAT, "arms": names, "baseline": baseline, "failed": failed}
        record |= {"command": list(request.command), "other_differences": other_differences(folders)}
        record |= compare(arms, baseline if baseline in arms else None) if arms else {"sets": {}}
        tables = comparison_tables(record)
        return {
            self._record: json_text(record),
            self.path / "comparison.md": exports.markdown(tables),
            self.path / "comparison.tex": exports.latex(tables),
            self.path / "comparison.csv": exports.spreadsheet(record),
            self.path / "report.html": comparison_report(self.path.name, arms, record),
            **(render_paper(self.path, arms, record["sets"], request.names) if arms else {}),
        }

    def write(self, files: Files) -> None:
        """Write the files that `render_files` gave."""
        write_with_paper(self.path, files)

    def redraw(self, names: Mapping[str, str]) -> None:
        """Write the tables, the figures and the report again, from the runs' own files."""
        record = self.read()
        require(record["arms"], f"{self.path}: has no finished run yet; run its `apex compare` again")
        members = self.members()
        request = Request(record["baseline"], full_names(names, members, _rows(members)), record.get("command", ()))
        with self.locked():
            self.write(self.render_files(members, request, record["failed"]))


def compare_folders(paths: Sequence[Path], out: Path | None, request: Request) -> ComparisonFolder:
    """Compare finished runs. A comparison's folder stands for its runs."""
    named: dict[Path, str | None] = {}
    for path in paths:
        if (earlier := ComparisonFolder(path)).exists:
            named |= {run: arm for arm, runs in earlier.members().items() for run in runs}
        else:
            named.setdefault(path.expanduser().resolve(), None)
    require(named, f"{paths[0]}: has no finished run yet; run its `apex compare` again")
    members = _arms_of(named)
    folder = ComparisonFolder(out or Path(f"runs/compare-{digest(sorted(map(str, named)), 8)}"))
    files = folder.render_files(members, request.among(list(members), _rows(members)), {})
    with folder.locked():
        folder.require_only(named.__contains__)
        folder.write(files)
    return folder


def _rows(members: Arms) -> list[str]:
    return [row for paths in members.values() for row in baselines_of(RunFolder(paths[0]))]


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
    manifest = folder.manifest()
    inputs = [entry["sha256"] for entry in manifest["inputs"] if entry["role"] != "run"]
    code = [entry.get("code") for entry in manifest["stages"].values()]
    recipe = digest([recipe_settings(folder), inputs, code, folder.precision(), manifest["version"]])
    return recipe, folder.config()["seed"]
