"""The numbers of the learning curves: each arm's mean and range over seeds, step by step."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from apex.analysis.finished_run import Arms, FinishedRun, alike, reward_formula
from apex.analysis.tables import label
from apex.analysis.trouble import fixed_rewards, reward_terms

log = logging.getLogger(__name__)
_FIXED_REWARD = "reward_at_fixed_weights"


class Point(NamedTuple):
    """One arm at one step. It is a line of a curve's CSV file."""

    arm: str
    step: int
    mean: float
    seeds: int
    lowest_seed: float
    highest_seed: float


@dataclass(frozen=True)
class Curve:
    """One measure of training, for every arm that logged it."""

    name: str
    x_label: str
    y_label: str
    points: Sequence[Point]
    panels: Sequence[Sequence[str]]
    """The arms that may share an axis."""
    scale: float = 1


def learning_curves(arms: Arms) -> Iterator[Curve]:
    """Yield RL's answer F1 and rewards, and the loss of each other stage that trained the planner."""
    together = [list(arms)]
    apart = [list(members) for members in alike(arms, reward_formula)]
    answers, rewards = _points(arms, "rl", "val_f1"), _points(arms, "rl", _FIXED_REWARD)
    curves = [
        Curve("val_f1", "RL step", "answer F1 on val, %", answers, together, 100),
        Curve("val_reward", "RL step", "reward on val", _points(arms, "rl", "val_score"), apart),
        Curve("reward", "RL step", "reward at fixed weights", rewards, apart),
    ]
    stages = dict.fromkeys(stage for runs in arms.values() for stage in ("warm_start", *runs[0].planner_stages))
    curves += [
        Curve(f"{stage}_loss", f"{label(stage)} step", "loss", _points(arms, stage, "loss"), together)
        for stage in stages
        if stage != "rl" and stage.isidentifier()  # A stored run names its stages, and a name must not be a path.
    ]
    if answers and (missing := {point.arm for point in rewards} - {point.arm for point in answers}):
        fix = "train with rl.validate_answers=true to have it"
        log.warning("curve_val_f1 lacks %s, whose RL did not answer val; %s", ", ".join(sorted(missing)), fix)
    return (curve for curve in curves if curve.points)


def _points(arms: Arms, stage: str, key: str) -> list[Point]:
    points = []
    for arm, runs in arms.items():
        by_step = defaultdict(list)
        for run in runs:
            for step, value in _readings(run, stage, key).items():
                by_step[step].append(value)
        # A seed's SFT may stop early. The curve ends there, or its band would close as if the seeds agreed.
        complete = {step: values for step, values in sorted(by_step.items()) if len(values) == len(runs)}
        points += [Point(arm, step, fmean(v), len(v), min(v), max(v)) for step, v in complete.items()]
    return points


def _readings(run: FinishedRun, stage: str, key: str) -> dict[int, float]:
    lines = [line for line in run.metrics if line["stage"] == stage]
    if key == _FIXED_REWARD:
        lines = [line for line in lines if reward_terms(line)]
        return dict(zip((line["step"] for line in lines), fixed_rewards(lines), strict=True))
    return {line["step"]: line[key] for line in lines if line.get(key) is not None}
