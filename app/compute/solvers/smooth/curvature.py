"""A model of each fold's curvature, and the policy for measuring it again.

The model only proposes steps, so it may be stale, sampled and shared among folds. The exact gradient certifies the
answer. Measuring costs some number of passes, and is done once a poor model has wasted that many.
"""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from app.compute.arrays import TINY, Bools, Floats, Ints
from app.compute.penalties import Penalty
from app.compute.solvers.smooth.objective import Iterate, Objective
from app.compute.solvers.smooth.passes import HessianPlan

# With this many rows for each column, folds have much the same Hessian.
_ROWS_TO_SHARE = 40
_MIN_SAMPLE_ROWS = 8
"""For each column."""
_GRAM_PASSES = 6
"""What the Gram matrices may cost before the rows are sampled. With ten classes, sampling halves a fit's time."""
# Scores that moved less than this leave the curvature as it was.
_SMALL_MOVE = 0.05


class Curvature(ABC):
    """Methods take the positions of some folds, and arrays for those folds alone."""

    name: str
    exact: bool
    """Whether it counts as an exact method, which has the tighter default tolerance."""
    max_iterations: int

    def __init__(self, objective: Objective, *, coupled: bool = False, pooled: bool = False) -> None:
        self.objective = objective
        self.shape = objective.shape
        count = self.shape[0]
        self._make_plan(coupled=coupled, pooled=pooled)
        self._wasted = np.full(count, np.inf)
        """Passes since the last measurement; infinite where the model is unusable."""
        self._measured_at = np.full(self.shape, np.inf)
        self._radius = np.full(count, np.inf)

    @abstractmethod
    def target(self, folds: Ints, b: Floats, gradient: Floats, penalty: Penalty, tolerance: Floats) -> Floats:
        """The minimiser of the penalty plus the quadratic model around b, to within `tolerance`."""

    @abstractmethod
    def _measure(self, folds: Ints, b: Floats, radius: Floats) -> None: ...

    @abstractmethod
    def _update(self, folds: Ints, step: Floats, change: Floats) -> None:
        """Makes the model agree that `step` changes the gradient by `change`."""

    def refresh(self, folds: Ints, iterate: Iterate, nearly_done: Bools) -> None:
        """Measures the curvature again, where that is worth its cost."""
        wasted = self._wasted[folds]
        unusable = np.isinf(wasted)
        due = (wasted >= self._cost(len(folds))) & ~nearly_done
        if not (unusable | due).any():
            return
        self._wasted[folds] = 0
        moved = lengths(iterate.b - self._measured_at[folds]).max() > _SMALL_MOVE
        stale = moved or self.objective.loss.robust or unusable.any()
        if not stale and not self._improve_plan():
            return
        typical_residual = 2 * iterate.value / np.sqrt(np.maximum(iterate.mean_square, TINY))
        self._radius[folds] = np.minimum(self._radius[folds], typical_residual)
        self._measured_at[folds] = iterate.b
        self._measure(folds, iterate.b, self._radius[folds])

    def learn(self, folds: Ints, old: Iterate, new: Iterate) -> None:
        """A quasi-Newton update, where the step shows positive curvature beyond rounding error."""
        step = new.b - old.b
        change = new.gradient - old.gradient
        size = lengths(change)
        sound = (dots(step, change) > 1e-8 * lengths(step) * size) & (size > 1e-13 * np.sqrt(old.mean_square))
        if sound.any():
            self._update(folds[sound], step[sound], change[sound])

    def charge(self, folds: Ints, passes: float = 1) -> None:
        self._wasted[folds] += passes

    def adapt_radius(self, folds: Ints, step: Floats, shortened: Bools) -> None:
        """How far scores may move: further when a step had to be shortened, since it met rows that were not counted."""
        radius = self._radius[folds]
        length = lengths(step)
        self._radius[folds] = np.where(shortened, np.maximum(2 * radius, length), np.minimum(radius / 3, length))

    def _make_plan(self, *, coupled: bool, pooled: bool = False) -> None:
        count, _, size = self.shape
        n_rows = self.objective.problem.n_rows
        shared = count > 1 and (pooled or n_rows >= _ROWS_TO_SHARE * size)
        self.plan = HessianPlan(coupled, shared, sampled=1, pooled=pooled)
        sampled = max(_GRAM_PASSES / self._gram_passes(count), _MIN_SAMPLE_ROWS * size / n_rows)
        if sampled < 0.5 and not self.objective.loss.robust:
            self.plan = replace(self.plan, sampled=sampled)

    def _improve_plan(self) -> bool:
        """For when the same plan would give the same model. False if there is no better one."""
        self.plan = replace(self.plan, shared=False, sampled=min(1, 3 * self.plan.sampled))
        return True

    def _cost(self, count: int) -> float:
        # Updates keep a model nearly as good as a new one, so most of the passes charged to it would be needed anyway.
        return 1 + 3 * self.plan.sampled * self._gram_passes(count)

    def _gram_passes(self, count: int) -> float:
        """The time for the Gram matrices over that for a gradient. The weights are rough nanoseconds for a row."""
        dense, sparse = self.objective.row_entries
        gram = 5 * dense + dense**2 / 45 + sparse * (dense + sparse)
        gradient = dense + count * self.shape[1] * (7 + dense / 18 + 2 * sparse)
        gradient /= 2 if self.objective.single else 1
        n_grams = (1 if self.plan.shared else count) * self.plan.count_matrices(self.shape[1])
        return n_grams * gram / gradient


def couple(grams: Floats, outputs: int) -> Floats:
    """Each fold's whole Hessian, from its (pairs, P, P) Gram matrices.

    diag(p) - pp' is the sum over pairs of classes of p_j p_k (e_j - e_k)(e_j - e_k)', which cannot cancel.
    """
    size = grams.shape[-1]
    first, second = np.triu_indices(outputs, 1)
    blocks = np.zeros((len(grams), outputs, outputs, size, size))
    blocks[:, first, second] = blocks[:, second, first] = -grams
    blocks[:, range(outputs), range(outputs)] = -blocks.sum(axis=2)
    return blocks.swapaxes(2, 3).reshape(len(grams), outputs * size, outputs * size)


def dots(left: Floats, right: Floats) -> Floats:
    """Of (F, K, P) arrays, fold by fold."""
    return np.vecdot(left.reshape(len(left), -1), right.reshape(len(right), -1))


def lengths(values: Floats) -> Floats:
    return np.sqrt(dots(values, values))
