"""What a report or a comparison knows of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from apex.analysis.predictions import Prediction


@dataclass(frozen=True)
class FinishedRun:
    """The predictions and metrics of a run. One that is still under way has no `sets`."""

    name: str
    seed: int
    method: str
    """The row that stands for the run."""
    sets: Mapping[str, Mapping[str, Sequence[Prediction]]]
    """Predictions, by eval set and row."""
    metrics: Sequence[Mapping[str, Any]]
    overlap: Mapping[str, int] = field(default_factory=dict)
    """For each eval set, the number of questions that overlap the run's training data."""
    planner_stages: Sequence[str] = ("rl",)
    """The stages that may have trained its planner after the warm start."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """What says which run it is, such as its models and its command, as text under a heading each."""
    warnings: Sequence[str] = ()
    val_size: int = 0
    rollouts: Sequence[Mapping[str, Any]] = ()
    """The rollouts of some of RL's steps."""


Arms = Mapping[str, Sequence[FinishedRun]]
