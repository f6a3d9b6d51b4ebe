"""The uncertainty of a mean over seeds and questions, which are crossed: every seed answers every question."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8


@dataclass(frozen=True)
class Estimate:
    """A mean with its standard error and degrees of freedom, for inference by Student's t."""

    mean: float
    error: float
    """The standard error."""
    freedom: float

    def margin(self, comparisons: int = 1) -> float:
        """Return half an interval's width. All `comparisons` intervals hold together 95% of the time (Bonferroni)."""
        return -float(stdtrit(self.freedom, ALPHA / 2 / comparisons)) * self.error

    def interval(self, comparisons: int = 1) -> list[float]:
        """Return the 95% interval, corrected for the number of comparisons."""
        return [self.mean - self.margin(comparisons), self.mean + self.margin(comparisons)]

    def p_value(self, comparisons: int = 1) -> float:
        """Return the two-sided p-value against a true mean of 0, corrected for the number of comparisons."""
        if not self.error:
            return float(self.mean == 0)
        return min(1.0, 2 * comparisons * float(stdtr(self.freedom, -abs(self.mean) / self.error)))

    def detectable(self, comparisons: int = 1) -> float:
        """Return the smallest true difference whose interval would leave out 0 four times in five."""
        return self.margin(comparisons) + float(stdtrit(self.freedom, POWER)) * self.error


def estimate(values: ArrayLike, groups: Sequence[int]) -> Estimate | None:
    """Estimate the mean of [seeds, questions] scores or paired differences, or return None for a single group.

    It is a two-way random-effects model, whose clusters are the questions' `groups`. One seed gives the questions' part
    of the variance alone.
    """
    table = np.asarray(values, dtype=np.float64)
    (seeds, questions), numbers = table.shape, np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(numbers)
    if len(sizes) < 2:
        return None

    def clustered(deviations: np.ndarray) -> float:
        """Return the clustered variance. A large group pulls the mean toward itself, so its deviation is scaled up."""
        return float((np.bincount(numbers, deviations) ** 2 / (1 - sizes / questions)).sum() / questions**2)

    mean, by_seed, by_question = table.mean(), table.mean(1), table.mean(0)
    variance = clustered(by_question - mean)
    unsteadiness = variance**2 / max(1.0, questions**2 / (sizes**2).sum() - 1)
    if seeds > 1:
        # Noise in single answers shows both in the spread of seeds and in that of questions. It is counted once.
        noise = sum(map(clustered, table - by_seed[:, None] - by_question + mean)) / (seeds * (seeds - 1))
        spread = by_seed.var(ddof=1) / seeds
        of_seeds = max(0.0, spread - noise)
        variance = max(variance, noise) + of_seeds
        # Satterthwaite's rule. With `of_seeds` squared it is too bold for few seeds, and with `spread` too shy.
        unsteadiness += of_seeds * spread / (seeds - 1)
    if variance < 1e-24:
        return Estimate(float(mean), 0.0, len(sizes) - 1)
    most = seeds * (len(sizes) - 1)
    return Estimate(float(mean), float(variance**0.5), float(min(most, variance**2 / max(unsteadiness, 1e-60))))
