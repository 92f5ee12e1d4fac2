"""Proximal Newton steps from each fold's whole Hessian, kept current between measurements by BFGS updates."""

import numpy as np
from scipy.linalg import lapack

from app.compute.arrays import Floats, Ints
from app.compute.penalties import Penalty
from app.compute.solvers.quadratic import minimise_quadratic
from app.compute.solvers.smooth.curvature import Curvature
from app.compute.solvers.smooth.objective import Objective

# An eigenvalue this small beside the largest is rounding error, and a pivot this small may hide one.
_NULL, _SMALL_PIVOT = 1e-14, 1e-10


class Newton(Curvature):
    name = "newton"
    exact = True
    max_iterations = 500

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective, coupled=objective.loss.link == "softmax")
        count, outputs, size = self.shape
        self._hessians = np.zeros((count, outputs * size, outputs * size))
        self._free = self._flat(objective.free.astype(float))

    def target(self, folds: Ints, b: Floats, gradient: Floats, penalty: Penalty, tolerance: Floats) -> Floats:
        hessians = self._hessians[folds]
        if self.plan.coupled:
            self._pin_common_shifts(hessians, (penalty.l1 == 0) & self.objective.free[folds])
        start, slope, l1, l2 = map(self._flat, (b, gradient, penalty.l1, penalty.l2))
        if not l1.any():
            return b - _solve(hessians, l2, slope + l2 * start, self._free[folds]).reshape(b.shape)
        linear = np.matvec(hessians, start) - slope
        return np.array(list(map(minimise_quadratic, hessians, linear, l1, l2, start, tolerance))).reshape(b.shape)

    def _measure(self, folds: Ints, b: Floats, radius: Floats) -> None:
        grams = self.objective.hessians(folds, b, radius, self.plan)
        self._hessians[folds] = self._couple(grams) if self.plan.coupled else grams[:, 0]

    def _update(self, folds: Ints, step: Floats, change: Floats) -> None:
        step, change, hessians = self._flat(step), self._flat(change), self._hessians[folds]
        expected = np.matvec(hessians, step)
        pair = np.stack([change, expected], axis=1)
        bends = np.matvec(pair, step)
        sound = (bends[:, 1:] > 1e-3 * bends[:, :1]) & (bends[:, :1] > 1e-3 * bends[:, 1:])
        weights = np.divide([1, -1], bends, out=np.zeros(bends.shape), where=sound)
        hessians += pair.swapaxes(1, 2) @ (pair * weights[..., None])
        self._hessians[folds] = hessians

    def _couple(self, grams: Floats) -> Floats:
        """diag(p) - pp' is the sum over pairs of classes of p_j p_k (e_j - e_k)(e_j - e_k)', which cannot cancel."""
        _, outputs, size = self.shape
        first, second = np.triu_indices(outputs, 1)
        blocks = np.zeros((len(grams), outputs, outputs, size, size))
        blocks[:, first, second] = blocks[:, second, first] = -grams
        blocks[:, range(outputs), range(outputs)] = -blocks.sum(axis=2)
        return blocks.swapaxes(2, 3).reshape(len(grams), outputs * size, outputs * size)

    def _pin_common_shifts(self, hessians: Floats, columns: Floats) -> None:
        """Adding one number to every class changes no probability. Curvature there keeps steps from drifting."""
        _, outputs, size = self.shape
        stiffness = hessians.diagonal(0, 1, 2).mean(axis=1)[:, None, None] * columns / outputs
        np.einsum("fjpkp->fjkp", hessians.reshape(-1, outputs, size, outputs, size))[...] += stiffness[:, None]

    def _flat(self, values: Floats) -> Floats:
        repeated = values if values.shape[1] == self.shape[1] else values.repeat(self.shape[1], axis=1)
        return repeated.reshape(len(values), -1)


def _solve(hessians: Floats, l2: Floats, slope: Floats, free: Floats) -> Floats:
    """(H + l2)⁺ slope for each fold, overwriting H. Along collinear columns the step is the shortest one."""
    diagonals = np.einsum("fjj->fj", hessians)
    typical = np.maximum(diagonals.mean(axis=1, keepdims=True), 1e-300)
    diagonals += np.where(free, l2, typical + l2)
    sizes = typical + l2
    steps = np.empty(slope.shape)
    for fold, hessian in enumerate(hessians):
        factor, steps[fold], failed = lapack.dposv(hessian.T, slope[fold], lower=True)
        if failed or (factor.diagonal() ** 2 / sizes[fold]).min() < _SMALL_PIVOT:
            units = sizes[fold] ** -0.5
            values, vectors = np.linalg.eigh(hessian * np.outer(units, units))
            kept = values > _NULL * values[-1]
            vectors = vectors[:, kept] * (units * free[fold])[:, None]
            steps[fold] = vectors @ (slope[fold] @ vectors / values[kept])
    return steps
