"""The model that has only an offset and an intercept."""

import numpy as np

from app.compute.arrays import Floats
from app.compute.losses import Loss

_MAX_STEPS = 500


@np.errstate(all="ignore")
def intercept_beside(offset: Floats, loss: Loss, y: Floats, weights: Floats) -> float:
    """For a smooth loss of one score, by Newton's method."""
    mean = np.average(y, weights=weights, keepdims=True)
    intercept = float(loss.guess_intercept(mean)[0] - np.average(offset, weights=weights))
    for _ in range(_MAX_STEPS if loss.link != "identity" else 0):
        z = (intercept + offset)[None]
        step = float(-(loss.gradient(y, z)[0] @ weights) / (loss.curvature(y, z)[0] @ weights))
        if not 1e-13 < abs(step) < np.inf:
            break
        # These losses' third derivatives are bounded by their second, so a step this short cannot overshoot.
        intercept += float(np.sign(step) * np.log1p(abs(step)))
    return intercept


@np.errstate(all="ignore")
def loss_beside(offset: Floats, loss: Loss, y: Floats, weights: Floats) -> float:
    z = (intercept_beside(offset, loss, y, weights) + offset)[None]
    return float(np.average(loss.value(y, z), weights=weights))
