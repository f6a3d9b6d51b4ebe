"""Turning a model's log-odds into probabilities that hold, and measuring how well they do."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

_BINS = 10


def platt(log_odds: Sequence[float], labels: Sequence[bool]) -> tuple[float, float]:
    """Return the scale and offset that fit the labels best. Platt's soft targets keep them finite on separable data."""
    odds, yes = np.array(log_odds), np.array(labels, dtype=bool)
    if yes.all() or not yes.any():
        return 1.0, 0.0
    targets = np.where(yes, (yes.sum() + 1) / (yes.sum() + 2), 1 / ((~yes).sum() + 2))

    def loss(line: Sequence[float]) -> float:
        fitted = line[0] * odds + line[1]
        return float(-(targets * log_expit(fitted) + (1 - targets) * log_expit(-fitted)).mean())

    scale, offset = minimize(loss, [1.0, 0.0], bounds=[(1e-3, None), (None, None)]).x
    return float(scale), float(offset)


def quality(log_odds: Sequence[float], labels: Sequence[bool], line: tuple[float, float]) -> dict[str, float]:
    """Return the accuracy at 0.5, and the expected calibration error over ten bins, with calibration and without."""
    odds, yes = np.array(log_odds), np.array(labels, dtype=bool)

    def error(probabilities: np.ndarray) -> float:
        bins = np.minimum((probabilities * _BINS).astype(int), _BINS - 1)
        return float(np.abs(np.bincount(bins, probabilities - yes)).sum() / len(yes))

    calibrated = expit(line[0] * odds + line[1])
    found = {"n": len(yes), "yes": float(yes.mean()), "accuracy": float(((calibrated >= 0.5) == yes).mean())}
    return found | {"calibration_error": error(calibrated), "raw_calibration_error": error(expit(odds))}
