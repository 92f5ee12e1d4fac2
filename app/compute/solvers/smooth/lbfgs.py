"""Limited-memory BFGS steps, for models whose whole Hessian is too large.

The updates start from a Hessian for each class, from their mean, or from their diagonals, as `choice.py` finds best.
Classes that are hard to tell apart need the terms between them too, and get them once many passes have gone by.
"""

from collections import deque

import numpy as np
from scipy.linalg import lapack

from app.compute.arrays import TINY, Bools, Floats, Ints
from app.compute.kernels import kernel
from app.compute.penalties import Penalty, soft_threshold
from app.compute.solvers.choice import MAX_EXACT, count_preconditioners
from app.compute.solvers.smooth.curvature import Curvature, couple
from app.compute.solvers.smooth.objective import Iterate, Objective
from app.compute.solvers.two_loop import inverse_hessian_times

_MEMORY = 20
# Added to the diagonal, beside its mean, so that flat directions get steps of a finite length.
_DAMPING = 1e-6
_MAX_SWEEPS = 50
_PASSES_BEFORE_COUPLING = 35


class _Memory:
    def __init__(self) -> None:
        self.pairs: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
        """Steps, and the changes in the loss's gradient over them."""
        self.reset(np.empty((0, 0)), np.empty((0, 0, 0)))

    def reset(self, diagonal: Floats, blocks: Floats) -> None:
        """(K, P), and (K or 1, P, P) or (1, KP, KP). The blocks are empty where the diagonal has to do."""
        self._diagonal = diagonal
        self._blocks = blocks
        self._factors: list[Floats] = []
        self._factored_l2: Floats = np.zeros(1)

    def smooth_step(self, gradient: Floats, l2: Floats, *, centred: bool) -> Floats:
        """With `centred`, the step adds up to 0 over the classes, as the optimum does."""
        pairs = [(step, change + l2 * step) for step, change in self.pairs]

        def initial(values: Floats) -> Floats:
            # The last change sets the scale. It is solved for in the same call, which reads each factor once.
            solved = self._solve_initial(np.array([values, *(change for _, change in pairs[-1:])]), l2)
            if centred:
                solved -= solved.mean(axis=1, keepdims=True)
            if not pairs:
                return solved[0]
            step, change = pairs[-1]
            return solved[0] * (np.vdot(step, change) / np.vdot(change, solved[1]))

        return -inverse_hessian_times(gradient, pairs, initial, lambda left, right: float(np.vdot(left, right)))

    def sparse_target(self, b: Floats, gradient: Floats, l1: Floats, l2: Floats, tolerance: float) -> Floats:
        """Coordinate descent on the model, whose Hessian is the initial one plus signed terms of rank one."""
        signs = np.tile([1.0, -1.0], len(self.pairs))
        vectors = np.zeros((len(signs), b.size))
        for index, (step, change) in enumerate(self.pairs):
            expected = np.matvec(self._blocks, step) if self._blocks.size else self._diagonal * step
            expected = expected.ravel() + (signs * (vectors @ step.ravel())) @ vectors
            divisors = np.vdot(step, change), np.vdot(step, expected)
            if min(divisors) > 1e-6 * max(divisors):
                vectors[2 * index : 2 * index + 2] = np.array([change.ravel(), expected]) / np.sqrt(divisors)[:, None]
        by_coefficient = np.ascontiguousarray(vectors.T).reshape(*b.shape, len(signs))
        target = b.copy()
        _descend(self._diagonal, self._blocks, by_coefficient, signs, gradient.copy(), l1, l2, target, tolerance)
        return target

    def _solve_initial(self, values: Floats, l2: Floats) -> Floats:
        """For (m, K, P) values."""
        if not self._blocks.size:
            return values / (self._diagonal + l2)
        side = self._blocks.shape[-1]
        # Factors made with a slightly different l2 still give good steps.
        if not self._factors or (np.abs(l2 - self._factored_l2) > 0.5 * np.maximum(l2, self._factored_l2)).any():
            ridge = np.diag(np.resize(l2, side))
            self._factors = [lapack.dpotrf((block + ridge).T, overwrite_a=True)[0] for block in self._blocks]
            self._factored_l2 = l2
        by_factor = values.reshape(len(values), len(self._factors), -1, side).copy()
        for factor, rows in zip(self._factors, by_factor.swapaxes(0, 1), strict=True):
            rows[:] = lapack.dpotrs(factor, rows.reshape(-1, side).T)[0].T.reshape(rows.shape)
        return by_factor.reshape(values.shape)


class LimitedMemory(Curvature):
    name = "lbfgs"
    max_iterations = 2000

    def __init__(self, objective: Objective) -> None:
        count = count_preconditioners(objective.loss, objective.problem.n_rows, objective.shape[2])
        super().__init__(objective, pooled=count == 1 and objective.loss.outputs > 1)
        self.exact = self.shape[1] * self.shape[2] <= MAX_EXACT
        self._has_blocks = count > 0
        self._models = [_Memory() for _ in objective.folds]
        # With so few coefficients an L1 term goes to Newton's method, so only `smooth_step` meets a whole Hessian.
        self._passes_to_coupling = (
            _PASSES_BEFORE_COUPLING if self.exact and objective.loss.link == "softmax" else np.inf
        )

    def refresh(self, folds: Ints, iterate: Iterate, nearly_done: Bools) -> None:
        self._passes_to_coupling -= 1
        if self._passes_to_coupling == 0:
            self._make_plan(coupled=True)
            self.charge(self.objective.folds, np.inf)
        super().refresh(folds, iterate, nearly_done)

    def target(self, folds: Ints, b: Floats, gradient: Floats, penalty: Penalty, tolerance: Floats) -> Floats:
        result = np.empty(b.shape)
        for i, fold in enumerate(folds):
            model = self._models[fold]
            l1, l2 = penalty.l1[i, 0], penalty.l2[i, 0]
            if l1.any():
                result[i] = model.sparse_target(b[i], gradient[i], l1, l2, float(tolerance[i]))
            else:
                result[i] = b[i] + model.smooth_step(gradient[i] + l2 * b[i], l2, centred=self.shape[1] > 1)
        return result * self.objective.free[folds]

    def _measure(self, folds: Ints, b: Floats, radius: Floats) -> None:
        if self._has_blocks:
            blocks = self.objective.hessians(folds, b, radius, self.plan)
            blocks = couple(blocks, self.shape[1])[:, None] if self.plan.coupled else blocks
            diagonals = np.einsum("fkjj->fkj", blocks)
        else:
            blocks = np.empty((len(folds), 0, 0, 0))
            diagonals = self.objective.hessian_diagonal(folds, b, radius)
        diagonals += _DAMPING * diagonals.mean(axis=(1, 2), keepdims=True) + TINY
        for fold, diagonal, fold_blocks in zip(folds, diagonals, blocks, strict=True):
            self._models[fold].reset(np.resize(diagonal, self.shape[1:]), fold_blocks)

    def _update(self, folds: Ints, step: Floats, change: Floats) -> None:
        for fold, pair in zip(folds, zip(step, change, strict=True), strict=True):
            self._models[fold].pairs.append(pair)

    def _improve_plan(self) -> bool:
        return False

    def _cost(self, count: int) -> float:
        return super()._cost(count) if self._has_blocks else 4


@kernel(
    "void(f8[:, ::1], f8[:, :, ::1], f8[:, :, ::1], f8[::1], f8[:, ::1], f8[::1], f8[::1], f8[:, ::1], f8)",
    reordered=True,
)
def _descend(
    diagonal: Floats,
    blocks: Floats,
    vectors: Floats,
    signs: Floats,
    slope: Floats,
    l1: Floats,
    l2: Floats,
    b: Floats,
    tolerance: float,
) -> None:
    """Moves b. `slope` follows the initial Hessian's part of the gradient, and `moved` the rest."""
    moved = np.zeros(len(signs))
    for _ in range(_MAX_SWEEPS):
        worst = 0.0
        for k in range(b.shape[0]):
            for j in range(b.shape[1]):
                gradient = slope[k, j]
                curvature = diagonal[k, j]
                for m in range(len(signs)):
                    gradient += vectors[k, j, m] * moved[m]
                    curvature += signs[m] * vectors[k, j, m] ** 2
                curvature = max(curvature, 1e-9 * diagonal[k, j])
                target = curvature * b[k, j] - gradient
                value = soft_threshold(target, l1[j]) / (curvature + l2[j])
                step = value - b[k, j]
                b[k, j] = value
                if step == 0:
                    continue
                worst = max(worst, abs(step) * (curvature + l2[j]))
                for m in range(len(signs)):
                    moved[m] += signs[m] * vectors[k, j, m] * step
                if blocks.size:
                    for other in range(b.shape[1]):
                        slope[k, other] += step * blocks[k % len(blocks), j, other]
                else:
                    slope[k, j] += step * diagonal[k, j]
        if worst <= tolerance:
            return
