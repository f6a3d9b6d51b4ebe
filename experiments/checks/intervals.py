"""Simulate comparisons of two arms, to see how often `apex compare` errs."""

import argparse

import numpy as np

from apex.analysis.paired import estimate

_GROUP_SIZES = [1] * 90 + [2] * 25 + [4] * 15 + [10] * 4 + [20]
"""260 questions in 135 groups, roughly as in a sample of MuSiQue."""


def rates(seeds: int, seed_spread: float, trials: int) -> tuple[float, float]:
    """How often equal arms are said to differ, and how often a true difference of three standard errors is found.

    Answers are right or wrong. Each arm has its own luck with each group of questions, and with each seed.
    """
    random, groups = np.random.default_rng(0), np.arange(len(_GROUP_SIZES)).repeat(_GROUP_SIZES)

    def arm(ease: np.ndarray) -> np.ndarray:
        chance = ease + random.normal(0, 0.1, len(_GROUP_SIZES))[groups] + random.normal(0, seed_spread, (seeds, 1))
        right: np.ndarray = random.random(chance.shape) < chance
        return right.astype(float)

    eases = (random.uniform(0.2, 0.8, len(_GROUP_SIZES))[groups] for _ in range(trials))
    found = [result for ease in eases if (result := estimate(arm(ease) - arm(ease), groups.tolist()))]
    means, margins = np.array([result.mean for result in found]), np.array([result.margin() for result in found])
    return float(np.mean(abs(means) > margins)), float(np.mean(means + 3 * means.std() > margins))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000, help="per case (10000)")
    trials = parser.parse_args().trials
    print("| seeds | their spread, points | false differences | three standard errors found |\n" + "|---" * 4 + "|")
    for seeds in (2, 3, 5):
        for spread in (0.0, 0.01, 0.02, 0.05):
            false, found = rates(seeds, spread, trials)
            print(f"| {seeds} | {100 * spread:.0f} | {false:.1%} | {found:.0%} |")
