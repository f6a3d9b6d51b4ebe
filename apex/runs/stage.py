"""What a stage is, and what it is handed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from apex.config.compose import Values
from apex.config.schema import Config
from apex.core import Splits
from apex.core.hashing import derive_seed
from apex.runs.folder import RunFolder
from apex.runs.resources import RunResources

EARLIER_STAGES = "*"
"""In a stage's `reads`, this stands for every stage before it."""


@dataclass(frozen=True)
class Run:
    """A run in progress: its config, its data, its folder, and the resources that build its agents."""

    config: Config
    values: Values
    """The config as plain data."""
    folder: RunFolder
    data: Splits
    resources: RunResources
    trained_on: frozenset[str] = frozenset()
    """Hashes of the questions and steps that its models are trained on, here or in an earlier run."""
    stages: dict[str, "Stage"] = field(default_factory=dict)
    """The stages by name, in the order in which they run."""
    reads: dict[str, Sequence[str]] = field(default_factory=dict)
    """For each stage, the settings and the earlier stages that it reads in this run."""
    keys: dict[str, str] = field(default_factory=dict)
    """For each stage, a hash of all that its result depends on."""
    code: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each stage, the hashes of the user's own files behind it."""
    pending: set[str] = field(default_factory=set)
    """The stages that were still to do when the run was opened."""
    command: list[str] = field(default_factory=list)
    """The arguments of the `apex` command that repeats the run, without `out` and without secrets."""

    def seed(self, *purpose: object) -> int:
        """Return the seed for one purpose, such as a stage or one of its batches."""
        return derive_seed(self.config.seed, *purpose)

    def entry(self, stage: str) -> dict[str, Any]:
        """Return the stage's part of the manifest."""
        return dict(self.folder.manifest()["stages"].get(stage, {})) if self.folder.exists else {}

    def summary(self, stage: str) -> dict[str, Any]:
        """Return what a finished stage's `run` returned."""
        return dict(self.entry(stage).get("summary", {}))


class Stage(Protocol):
    """One step of a run. `docs/python.md` lists the optional members, such as `outputs`, `before` and `replaces`."""

    @property
    def name(self) -> str:
        """The name under which its checkpoints, metrics and manifest entry are kept."""

    @property
    def reads(self) -> tuple[str, ...]:
        """The config sections, `section.key`s and earlier stages that its result depends on, besides the data."""

    def check(self, run: Run) -> None:
        """Refuse bad input. All stages are checked before any model loads or anything is written."""

    def run(self, run: Run) -> Mapping[str, Any]:
        """Do the work, going on from where an earlier try stopped, and return a summary for the manifest."""


class ModelStage:
    """A base for a stage that writes one model: `models/ROLE` if it has a `role`, and else that of its own name."""

    name: str

    def check(self, run: Run) -> None:
        """Accept any input."""

    def outputs(self, run: Run) -> list[Path]:
        """Return the paths that the runs of a comparison share."""
        return [run.folder.model(getattr(self, "role", self.name))]


class CheckStage:
    """A base for a stage that only measures something, and returns that as its summary."""

    def check(self, run: Run) -> None:
        """Accept any input."""

    def outputs(self, run: Run) -> list[Path]:
        """Return no path, since the summary is all that there is to share."""
        return []
