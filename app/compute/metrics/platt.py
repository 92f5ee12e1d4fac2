"""Platt scaling: a sigmoid that turns scores into probabilities."""

import math

import numpy as np

from app.compute.arrays import Bools, Floats
from app.compute.links import sigmoid


def fit_sigmoid(z: Floats, positive: Bools | Floats, weights: Floats | None) -> tuple[float, float]:
    """The slope and intercept that make `slope * z + intercept` the log-odds of being positive.

    The targets are a little short of 0 and 1, as if each class had been wrong once, so separated scores
    still give a finite slope. The weights' scale does not matter.
    """
    weights = np.ones(len(z)) if weights is None else weights * (np.count_nonzero(weights) / weights.sum())
    n_positive = weights @ positive
    n_negative = weights @ np.logical_not(positive)
    target = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    shares = weights / weights.sum()
    rate = shares @ target
    prior = math.log(rate / (1 - rate))
    counted = z[weights > 0]
    # A slope fitted to rounding errors would magnify them into probabilities.
    if np.ptp(counted) <= 1e-12 * np.abs(counted).max():
        return 0.0, prior
    centre = shares @ z
    scale = math.sqrt(shares @ np.square(z - centre))
    design = np.stack([(z - centre) / scale, np.ones(len(z))])
    slope, intercept = _newton(design, target, shares, np.array([0, prior]))
    return float(slope / scale), float(intercept - slope * centre / scale)


def _newton(design: Floats, target: Floats, shares: Floats, line: Floats) -> Floats:
    """`line` is the slope and the intercept to start from."""

    def loss(at: Floats) -> float:
        log_odds = at @ design
        return float(shares @ (np.logaddexp(0, log_odds) - target * log_odds))

    current = loss(line)
    for _ in range(100):
        p = sigmoid(line @ design)
        gradient = design @ (shares * (p - target))
        hessian = (design * (shares * p * (1 - p))) @ design.T
        step = np.linalg.lstsq(hessian, gradient)[0]
        if step @ gradient < 1e-14:
            return line - step
        while (trial := loss(line - step)) > current:
            step /= 2
        line, current = line - step, trial
    return line
