"""Schedules that change a term's weight over training."""

import math
from dataclasses import dataclass
from typing import Protocol

from scipy.special import expit

from apex.core.errors import require


class Schedule(Protocol):
    """A function of the step and the total number of steps, which gives a factor for a term's weight."""

    def __call__(self, step: int, total_steps: int) -> float: ...


@dataclass(frozen=True)
class Constant:
    """A schedule that is always 1."""

    def __call__(self, step: int, total_steps: int) -> float:
        return 1.0


@dataclass(frozen=True)
class Sigmoid:
    """GlobalRAG's annealing from 1 to 0. Both fields are shares of the run: the paper's width is 10 of 200 steps."""

    midpoint: float = 0.9
    width: float = 0.05

    def __post_init__(self) -> None:
        require(self.width > 0, "width must be above 0")

    def __call__(self, step: int, total_steps: int) -> float:
        return float(expit((self.midpoint - _share(step, total_steps)) / self.width))


@dataclass(frozen=True)
class Linear:
    """A straight line from `start`, at step 0, to `end`, at the last step."""

    start: float = 1.0
    end: float = 0.0

    def __call__(self, step: int, total_steps: int) -> float:
        return self.start + (self.end - self.start) * _share(step, total_steps)


@dataclass(frozen=True)
class Cosine:
    """Half a cosine wave from `start` to `end`."""

    start: float = 1.0
    end: float = 0.0

    def __call__(self, step: int, total_steps: int) -> float:
        return self.start + (self.end - self.start) * (1 - math.cos(math.pi * _share(step, total_steps))) / 2


def _share(step: int, total_steps: int) -> float:
    return step / max(total_steps, 1)
