"""Platt scaling: a sigmoid that turns scores into probabilities."""

import numpy as np

from app.compute.arrays import TINY, Bools, Floats
from app.compute.links import sigmoid

_MOST_STEPS = 100
_LEAST_GAIN = 1e-14


def fit_sigmoids(z: Floats, positive: Bools | Floats, weights: Floats | None) -> list[tuple[float, float]]:
    """For each of (K, n) scores, the slope and intercept that make `slope * z + intercept` the log-odds of `positive`.

    The targets are a little short of 0 and 1, as if each class had been wrong once, so separated scores
    still give a finite slope. The weights' scale does not matter.
    """
    weights = np.ones(z.shape[1]) if weights is None else weights * (np.count_nonzero(weights) / weights.sum())
    n_positive = (positive @ weights)[:, None]
    n_negative = (np.logical_not(positive) @ weights)[:, None]
    target = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    shares = weights / weights.sum()
    counted = z[:, weights > 0]
    # A slope fitted to rounding errors would magnify them into probabilities.
    varies = np.ptp(counted, axis=1) > 1e-12 * np.abs(counted).max(axis=1)
    centre = z @ shares
    centred = z - centre[:, None]
    scale = np.where(varies, np.sqrt(centred**2 @ shares), np.inf)
    slope, intercept = _newton(centred / scale[:, None], target, shares)
    return list(zip((slope / scale).tolist(), (intercept - slope * centre / scale).tolist(), strict=True))


def _newton(x: Floats, target: Floats, shares: Floats) -> Floats:
    """(2, K): slopes and intercepts, starting from the best constant."""

    def log_odds(lines: Floats) -> Floats:
        return lines[0, :, None] * x + lines[1, :, None]

    def loss(lines: Floats) -> Floats:
        z = log_odds(lines)
        return (np.log1p(np.exp(-np.abs(z))) + np.maximum(z, 0) - target * z) @ shares

    rate = target @ shares
    lines = np.array([np.zeros(len(x)), np.log(rate / (1 - rate))])
    current = loss(lines)
    going = np.ones(len(x), bool)
    for _ in range(_MOST_STEPS):
        p = sigmoid(log_odds(lines))
        errors, curvatures = shares * (p - target), shares * p * (1 - p)
        # About the mean of x under the curvatures, the slope and the level are independent.
        total = np.maximum(curvatures.sum(axis=1), TINY)
        mean = np.vecdot(curvatures, x) / total
        deviations = x - mean[:, None]
        of_slope = np.vecdot(errors, deviations) / np.maximum(np.vecdot(curvatures, deviations**2), TINY)
        of_level = errors.sum(axis=1) / total
        steps = np.where(going, [of_slope, of_level - of_slope * mean], 0)
        going &= of_slope * np.vecdot(errors, deviations) + of_level**2 * total >= _LEAST_GAIN
        if not going.any():
            return lines - steps
        while (too_far := going & ((trial := loss(lines - steps)) > current)).any():
            steps[:, too_far] /= 2
        lines, current = lines - steps, trial
    return lines
