"""How a term's weight changes over training: a factor, from the step and the total number of steps."""

from dataclasses import dataclass
from typing import Protocol

from scipy.special import expit

from apex.core.errors import require


class Schedule(Protocol):
    def __call__(self, step: int, total_steps: int) -> float: ...


@dataclass(frozen=True)
class Constant:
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
        return float(expit((self.midpoint - step / max(total_steps, 1)) / self.width))
