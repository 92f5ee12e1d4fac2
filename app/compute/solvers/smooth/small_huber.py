"""Huber's loss under a ridge on a small table, by Newton steps with an exact line search (Madsen and Nielsen, 1990).

It is an alternative to `Newton`. With few rows for each column, fewer lie in the bend than there are coefficients, and
a backtracking search takes dozens of passes to find them. An exact one brings a row in with each step.
"""

import numpy as np

from app.compute.arrays import TINY, Bools, Floats, Ints
from app.compute.losses import Huber
from app.compute.penalties import Penalty
from app.compute.problem import Problem
from app.compute.solvers.smooth.curvature import Curvature
from app.compute.solvers.smooth.objective import Iterate, Objective

_MOST_NUMBERS = 400_000
"""In the columns of all folds."""
_MOST_COLUMNS = 30
_MOST_STEPS = 50
_IN_THE_TAILS = 1e-6
"""The share of delta / |residual| that a row outside the bend is given as its curvature, so that a step exists."""
_UNMOVED = 1e-13
"""A step that is this share of the coefficients is rounding."""
_JITTER = 1e-13
"""The share by which a Hessian's diagonal is raised, so that it can be solved however small the ridge is."""


def suits(problem: Problem, lambdas: Floats) -> bool:
    """Every column must have a ridge, since collinear ones would otherwise not get the solution of least norm."""
    small = problem.size <= _MOST_COLUMNS and len(problem.folds) * problem.n_rows * problem.size <= _MOST_NUMBERS
    if not (isinstance(problem.loss, Huber) and small):
        return False
    l1, l2 = lambdas.T
    ridge_alone = bool(l2.all() and not l1.any())
    return ridge_alone and all(fold.factors[1:].all() for fold in problem.folds)


class SmallHuber(Curvature):
    """Its model is the objective itself, so a descent's pass only certifies the point that it proposes."""

    name = "newton"
    exact = True
    max_iterations = 4

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        count, _, size = self.shape
        n_rows = objective.problem.n_rows
        # Folds are padded with rows that have no weight.
        self._columns = np.zeros((count, size, n_rows))
        self._y, self._weights = np.zeros((2, count, n_rows))
        for fold in range(count):
            rows = objective.problem.rows(fold)
            self._columns[fold, :, : len(rows.y)] = rows.columns
            self._y[fold, : len(rows.y)] = rows.y - objective.level - rows.offset
            self._weights[fold, : len(rows.y)] = rows.weights

    def target(self, folds: Ints, b: Floats, gradient: Floats, penalty: Penalty, tolerance: Floats) -> Floats:
        delta = np.resize(self.objective.loss.select(folds).metric_parameters()["delta"], (len(folds), 1))
        l2 = np.where(self.objective.free[folds], penalty.l2, 1)[:, 0]
        b = b[:, 0].copy()
        going = np.arange(len(folds))
        for _ in range(_MOST_STEPS):
            steps, largest_gradient = self._step(folds[going], b[going], delta[going], l2[going])
            b[going] += steps
            moved = np.abs(steps).max(axis=1) > _UNMOVED * np.abs(b[going]).max(axis=1)
            going = going[moved & (largest_gradient > tolerance[going])]
            if not len(going):
                break
        return b[:, None]

    def refresh(self, folds: Ints, iterate: Iterate, nearly_done: Bools) -> None:
        pass

    def _measure(self, folds: Ints, b: Floats, radius: Floats) -> None:
        pass

    def _update(self, folds: Ints, step: Floats, change: Floats) -> None:
        pass

    def _step(self, folds: Ints, b: Floats, delta: Floats, l2: Floats) -> tuple[Floats, Floats]:
        """Each fold's step, and the largest entry of its gradient before it."""
        columns, weights = self._columns[folds], self._weights[folds]
        errors = np.vecmat(b, columns) - self._y[folds]
        gradient = np.matvec(columns, weights * errors.clip(-delta, delta)) + l2 * b
        distances = np.maximum(np.abs(errors), delta) / delta
        curvatures = weights * np.where(distances > 1, _IN_THE_TAILS / distances, 1)
        hessians = (columns * curvatures[:, None]) @ columns.mT
        diagonals = np.einsum("fjj->fj", hessians)
        diagonals += l2 + _JITTER * diagonals
        direction = -np.linalg.solve(hessians, gradient[..., None])[..., 0]
        slope, of_ridge = np.vecdot(gradient, direction), np.vecdot(l2, direction**2)
        length = _best_length(errors, np.vecmat(direction, columns), weights, delta, slope, of_ridge)
        return length[:, None] * direction, np.abs(gradient).max(axis=1)


@np.errstate(all="ignore")
def _best_length(errors: Floats, rates: Floats, weights: Floats, delta: Floats, slope: Floats, ridge: Floats) -> Floats:
    """Where the objective's `slope` reaches 0. It is piecewise linear, with a knot where a row meets an edge."""
    # At length t a row's error is errors + t rates. It adds weights rates² to the curvature while within ±delta.
    to_edges = [(-delta - errors) / rates, (delta - errors) / rates]
    to_edges_ahead = np.where(weights * rates == 0, 0, to_edges).clip(0)
    enters, leaves = to_edges_ahead.min(axis=0), to_edges_ahead.max(axis=0)
    bends = weights * rates**2
    start = np.zeros((len(slope), 1))
    knots = np.hstack([start, enters, leaves])
    changes = np.hstack([start, bends, -bends])

    folds = np.arange(len(slope))
    order = folds[:, None], knots.argsort(axis=1, kind="stable")
    knots = knots[order]
    curvatures = changes[order].cumsum(axis=1).clip(0) + ridge[:, None]
    slopes = np.hstack([slope[:, None], curvatures[:, :-1] * np.diff(knots)]).cumsum(axis=1)
    # The root lies on the piece that starts at the last knot with a negative slope.
    last = folds, np.maximum((slopes < 0).sum(axis=1) - 1, 0)
    return knots[last] - slopes[last] / np.maximum(curvatures[last], TINY)
