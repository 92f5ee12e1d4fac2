"""The intercept-only model of a smooth loss. Fits start from it, and its gradient is the yardstick of optimality."""

import numpy as np

from app.compute.arrays import Floats
from app.compute.penalties import Penalty
from app.compute.solvers.smooth.descent import Descent
from app.compute.solvers.smooth.newton import Newton
from app.compute.solvers.smooth.objective import Objective, Point


def null_model(objective: Objective) -> Point:
    folds, b = objective.folds, objective.first_guess()
    point = objective.evaluate(folds, b)
    goal = 1e-13 * yardstick(point)
    if (np.abs(point.gradient[..., 0]).max(axis=1) <= goal).all():
        return point
    narrow = objective.intercept_only()
    intercepts = Point(b[..., :1], point.value, point.gradient[..., :1], point.square)
    nothing = np.zeros((len(folds), 1, 1))
    Descent(Newton(narrow), intercepts, Penalty(nothing, nothing), np.zeros(len(folds))).run(Newton.max_iterations)
    return objective.evaluate(folds, b)


def yardstick(null: Point) -> Floats:
    """(F,): the largest entry of the gradient, and above 0 even where the intercept explains everything."""
    return np.maximum(np.abs(null.gradient).max(axis=(1, 2)), np.finfo(float).eps * np.sqrt(null.square) + 1e-300)
