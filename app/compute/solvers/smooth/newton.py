"""Proximal Newton steps from each fold's whole Hessian, kept current between measurements by BFGS updates.

A step s minimises  g's + s'Hs/2 + penalty(b + s).
"""

import numpy as np
from scipy.linalg import blas, lapack

from app.compute.arrays import TINY, Floats, Ints
from app.compute.penalties import Penalty
from app.compute.solvers.quadratic import minimise_quadratic
from app.compute.solvers.smooth.curvature import Curvature, couple
from app.compute.solvers.smooth.objective import Objective

# An eigenvalue this small beside the largest is rounding error, and a pivot this small may hide one.
_NULL = 1e-14
_SMALL_PIVOT = 1e-10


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
        start, gradient, l1, l2 = map(self._flat, (b, gradient, penalty.l1, penalty.l2))
        if not l1.any():
            return b - _solve(hessians, l2, gradient + l2 * start, self._free[folds]).reshape(b.shape)
        linear = np.matvec(hessians, start) - gradient
        return np.reshape(list(map(minimise_quadratic, hessians, linear, l1, l2, start, tolerance)), b.shape)

    def _measure(self, folds: Ints, b: Floats, radius: Floats) -> None:
        grams = self.objective.hessians(folds, b, radius, self.plan)
        self._hessians[folds] = couple(grams, self.shape[1]) if self.plan.coupled else grams[:, 0]

    def _update(self, folds: Ints, step: Floats, change: Floats) -> None:
        """H + yy'/(y's) - Hss'H/(s'Hs), for step s and change y, unless the two divisors are far apart."""
        step = self._flat(step)
        expected = [self._hessians[fold] @ step[index] for index, fold in enumerate(folds)]
        pair = np.stack([self._flat(change), expected], axis=1)
        divisors = np.matvec(pair, step)
        sound = divisors.min(axis=1) > 1e-3 * divisors.max(axis=1)
        weights = np.divide([1, -1], divisors, out=np.zeros(divisors.shape), where=sound[:, None])
        for fold, left, right in zip(folds, pair, pair * weights[..., None], strict=True):
            blas.dgemm(1, left.T, right, 1, self._hessians[fold].T, overwrite_c=True)

    def _pin_common_shifts(self, hessians: Floats, columns: Floats) -> None:
        """Adding one number to every class changes no probability. Curvature there keeps steps from drifting."""
        _, outputs, size = self.shape
        curvature = hessians.diagonal(0, 1, 2).mean(axis=1)[:, None, None] * columns / outputs
        diagonals = np.einsum("fjpkp->fjkp", hessians.reshape(-1, outputs, size, outputs, size))
        diagonals += curvature[:, None]

    def _flat(self, values: Floats) -> Floats:
        repeated = values if values.shape[1] == self.shape[1] else values.repeat(self.shape[1], axis=1)
        return repeated.reshape(len(values), -1)


def _solve(hessians: Floats, l2: Floats, gradient: Floats, free: Floats) -> Floats:
    """(H + l2)⁺ gradient for each fold, overwriting H. Along collinear columns the step is the shortest one."""
    diagonals = np.einsum("fjj->fj", hessians)
    typical = np.maximum(diagonals.mean(axis=1, keepdims=True), TINY)
    diagonals += np.where(free, l2, typical + l2)
    sizes = typical + l2
    steps = np.empty(gradient.shape)
    for fold, hessian in enumerate(hessians):
        factor, steps[fold], failed = lapack.dposv(hessian.T, gradient[fold], lower=True)
        if failed or (factor.diagonal() ** 2 / sizes[fold]).min() < _SMALL_PIVOT:
            units = sizes[fold] ** -0.5
            values, vectors = np.linalg.eigh(hessian * np.outer(units, units))
            kept = values > _NULL * values[-1]
            vectors = vectors[:, kept] * (units * free[fold])[:, None]
            steps[fold] = vectors @ (gradient[fold] @ vectors / values[kept])
    return steps
