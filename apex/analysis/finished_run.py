"""What a report or a comparison knows of a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from apex.analysis.predictions import Prediction
from apex.rl.advantages import Baseline


@dataclass(frozen=True)
class Term:
    """A reward term as a run stored it. The classes that it names are never imported."""

    node: Mapping[str, Any]
    """The term's `_target_` and settings."""
    weight: float = 1.0
    schedule: Mapping[str, Any] = field(default_factory=dict)
    description: str = ""
    """What its docstring said when RL ran."""
    needs: Sequence[str] | None = None
    """The values of the `Need`s that it had when RL ran, if the run stored them."""


@dataclass(frozen=True)
class Algorithm:
    """The settings that turned a run's rewards into advantages and updates."""

    name: str
    samples: int
    steps: int
    custom_advantage: str = ""
    """The user's function that gave the advantages. If there is one, the next four fields do not apply."""
    baseline: Baseline = "mean"
    scale_advantages: bool = False
    normalize_terms: bool = False
    step_credit: float = 0.0
    scale_by_batch: bool = False
    replayed_plans: int = 0
    extensions: int = 0
    max_draws: int = 1
    kl_weight: float = 0.0
    execute_share: float = 1.0
    compose: bool = True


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
    terms: Mapping[str, Term] = field(default_factory=dict)
    algorithm: Algorithm | None = None
    """It is None for a run without RL."""
    kept_step: int | None = None
    """The step of RL whose weights were kept, once RL has ended."""
    planner_unchanged: bool = False
    """Whether the planner ended its training with the weights that it began with."""

    @property
    def rl_steps(self) -> list[Mapping[str, Any]]:
        """Return the metrics of each step at which RL sampled."""
        return [line for line in self.metrics if line["stage"] == "rl" and "tied_groups" in line]


Arms = Mapping[str, Sequence[FinishedRun]]


def alike(arms: Arms, formula: Callable[[FinishedRun], object]) -> list[Arms]:
    """Split the arms into sets that have the same formula."""
    formulas = {arm: formula(runs[0]) for arm, runs in arms.items()}
    sets = dict.fromkeys(tuple(arm for arm in arms if formulas[arm] == each) for each in formulas.values())
    return [{arm: arms[arm] for arm in names} for names in sets]


def reward_formula(run: FinishedRun) -> object:
    """Return what must be equal for two runs' rewards to be on one scale."""
    return {name: (term.node, term.weight) for name, term in run.terms.items()}
