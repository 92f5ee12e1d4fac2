"""The intercept-only model of a smooth loss. Fits start from it, and optimality is relative to its gradient."""

import numpy as np

from app.compute.arrays import EPSILON, TINY, Floats
from app.compute.penalties import Penalty
from app.compute.solvers.smooth.descent import Descent
from app.compute.solvers.smooth.newton import Newton
from app.compute.solvers.smooth.objective import Iterate, Objective


def null_model(objective: Objective) -> Iterate:
    folds = objective.folds
    b = objective.first_guess()
    iterate = objective.evaluate(folds, b)
    if (np.abs(iterate.gradient[..., 0]).max(axis=1) > 1e-13 * null_gradient(iterate)).any():
        # The descent moves b through this view.
        intercepts = Iterate(b[..., :1], iterate.value, iterate.gradient[..., :1], iterate.mean_square)
        zero = np.zeros((len(folds), 1, 1))
        newton = Newton(objective.intercept_only())
        Descent(newton, intercepts, Penalty(zero, zero), goal=np.zeros(len(folds))).run(newton.max_iterations)
        iterate = objective.evaluate(folds, b)
    objective.keep_as_first_guess(b)
    return iterate


def null_gradient(null: Iterate) -> Floats:
    """(F,): the largest entry of the gradient, and above 0 even where the intercept explains everything."""
    return np.maximum(np.abs(null.gradient).max(axis=(1, 2)), EPSILON * np.sqrt(null.mean_square) + TINY)
