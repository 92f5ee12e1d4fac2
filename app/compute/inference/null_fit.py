"""The model that has only an intercept and any offset, under a smooth loss."""

from collections.abc import Callable
from functools import partial

import numpy as np

from app.compute.arrays import EPSILON, Floats
from app.compute.losses import Loss

NullSums = tuple[float, Floats, Floats]
"""The weighted sums of the loss, and of its gradient and its curvature in each intercept."""

_MAX_STEPS = 500


def null_sums(loss: Loss, y: Floats, weights: Floats, offset: Floats | None, intercept: Floats) -> NullSums:
    if loss.classifies and offset is None:
        # One row stands for each class, since its rows all have the same loss.
        weights = np.bincount(y.astype(int), weights).astype(float)
        y = np.arange(len(weights), dtype=float)
    z = intercept[:, None] + (np.zeros(len(y)) if offset is None else offset)
    terms, derivative = loss.evaluate(y, z)
    return float(terms.sum(axis=0) @ weights), derivative @ weights, loss.curvature(y, z) @ weights


@np.errstate(all="ignore")
def fit_intercept(sums_at: Callable[[Floats], NullSums], guess: Floats) -> tuple[Floats, float]:
    """The intercepts and the total loss, by Newton's method."""
    intercept = guess
    for _ in range(_MAX_STEPS):
        total, gradient, curvature = sums_at(intercept)
        step = np.nan_to_num(-gradient / curvature, posinf=0, neginf=0)
        # These losses' third derivatives are bounded by their second, so a step this short cannot overshoot.
        intercept = intercept + np.sign(step) * np.log1p(np.abs(step))
        if -gradient @ step <= EPSILON * total < np.inf or np.abs(step).max() < 1e-12:
            break
    return intercept, total


def fit_beside(offset: Floats, loss: Loss, y: Floats, weights: Floats) -> tuple[float, float]:
    """The intercept and the total loss, for rows in memory and a loss of one score."""
    guess = loss.guess_intercept(np.average(y, weights=weights, keepdims=True)) - np.average(offset, weights=weights)
    [intercept], total = fit_intercept(partial(null_sums, loss, y, weights, offset), guess)
    return float(intercept), total
