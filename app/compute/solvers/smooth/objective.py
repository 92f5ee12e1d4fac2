"""The weighted mean loss of all folds at once, as a function of their standardised coefficients (F, K, P)."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import cycle

import numpy as np
from scipy.sparse import block_diag, csc_array, csr_array

from app.compute.arrays import EPSILON, TINY, Bools, Floats, Ints
from app.compute.design.blocks import in_batches
from app.compute.design.logistic_pass import Precision
from app.compute.design.moments import cell_sums
from app.compute.design.shape import RowEntries
from app.compute.losses import Loss
from app.compute.penalties import Penalty
from app.compute.problem import Problem
from app.compute.quantiles import weighted_median
from app.compute.solvers.smooth import passes

# Each of a gradient's terms passes through a few roundings.
_ROUNDING = 8 * EPSILON
_SINGLE_ROUNDING = 2 * float(np.finfo(np.float32).eps)
# Single precision saves time only on many numbers, and can hold only columns of moderate size.
_LEAST_FOR_SINGLE = 2**19
_SINGLE_RANGE = 1e15
_MOST_KEPT_IN_SINGLE = 2**24
"""Numbers, which then take 64 MB beside the columns that they were rounded from."""
_SCORES_AT_ONCE = 2**21


@dataclass
class Iterate:
    """Coefficients, and the loss there without the penalty. The first axis is the fold."""

    b: Floats
    value: Floats
    gradient: Floats
    mean_square: Floats
    """Of the loss's derivative in z."""

    def select(self, folds: Ints | Bools) -> "Iterate":
        return Iterate(self.b[folds], self.value[folds], self.gradient[folds], self.mean_square[folds])

    def put(self, folds: Ints, other: "Iterate") -> None:
        self.b[folds] = other.b
        self.value[folds] = other.value
        self.gradient[folds] = other.gradient
        self.mean_square[folds] = other.mean_square


class Objective:
    """Methods take the positions of some folds, and arrays for those folds alone. Each reads the rows once."""

    def __init__(self, problem: Problem, level: float = 0) -> None:
        """`level` is taken from the target, and so from the intercept."""
        self.problem = problem
        self.level = level
        self.folds = np.arange(len(problem.folds))
        self.free = np.array([scaling.free for scaling in problem.scalings])[:, None]
        """(F, 1, P)."""
        self.single = False
        """Whether `evaluate` may work in single precision."""
        self._blocks = problem.design.blocks
        self._set_maps([scaling.to_base for scaling in problem.scalings])
        offcentre = np.array([(scaling.mean - scaling.centre) / scaling.scale for scaling in problem.scalings])
        self.column_sizes = np.hypot(offcentre, [scaling.std > 0 for scaling in problem.scalings])[:, None]
        """(F, 1, P): the root mean square of each standardised column."""

        train = np.array([fold.train for fold in problem.folds], float)
        fits = passes.Fits(problem.loss, train, _class_weights(problem), problem.positive, level)
        weight, response, offset = self._blocks.total(passes.survey, fits)
        self.row_entries = problem.design.row_entries
        self._fits = replace(fits, shares=train / weight[:, None])
        self._response = response / weight[:, None]
        self._mean_offset, self._offset_size = offset.T / weight
        self._best_score = self.loss.guess_intercept(self._response)
        typical = self.loss.curvature(self._response[:, :1, None], self._best_score[..., None])
        self._typical_curvature = np.abs(typical).max(axis=(1, 2))

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.folds), self.loss.outputs, self.free.shape[-1]

    @property
    def loss(self) -> Loss:
        return self._fits.loss

    @loss.setter
    def loss(self, loss: Loss) -> None:
        self._fits = replace(self._fits, loss=loss)

    def intercept_only(self) -> "Objective":
        """The same objective over coefficients (F, K, 1). Its passes skip the other columns."""
        narrow = copy(self)
        narrow.free = self.free[..., :1]
        narrow.column_sizes = self.column_sizes[..., :1]
        narrow.row_entries = RowEntries(dense=1, sparse=0)
        narrow._set_maps([csc_array(np.ones((1, 1)))] * len(self.folds))
        return narrow

    def at_mean(self) -> Floats:
        """The intercepts that predict the mean response."""
        b = np.zeros(self.shape)
        b[..., 0] = self._best_score - self._mean_offset[:, None]
        return b * self.free

    def first_guess(self) -> Floats:
        """Of the intercept-only model."""
        b = np.zeros(self.shape)
        known = [of_fold.get(self._target_key) for of_fold in self.problem.null_intercepts]
        if all(each is not None for each in known):
            b[..., 0] = known
        elif self.loss.robust:
            # One wild row takes the mean far from all the others, and a loss with straight tails is slow to come back.
            b[:, 0, 0] = self.of_rows(b, lambda y, z, weights: weighted_median(y - z, weights))
        else:
            return self.at_mean()
        return b * self.free

    def keep_as_first_guess(self, b: Floats) -> None:
        for of_fold, intercepts in zip(self.problem.null_intercepts, b[..., 0].copy(), strict=True):
            of_fold[self._target_key] = intercepts

    def evaluate(self, folds: Ints, b: Floats) -> Iterate:
        value, gradient, square = self._blocks.total(passes.evaluate, *self._arguments(folds, b), self._precision)
        return Iterate(b, value, self._apply(self._from_base, folds, gradient), square)

    def hessians(self, folds: Ints, b: Floats, radius: Floats, plan: passes.HessianPlan) -> Floats:
        """(folds, m, P, P); see `passes.hessians`."""
        squares = self._mean_squares
        count, size = plan.count_matrices(self.loss.outputs), self.shape[2]
        result = np.empty((len(folds), count, size, size))
        for batch in [slice(None)] if plan.shared else in_batches(len(folds), 2 * count * len(squares) ** 2):
            measured = self._standing_for(folds) if plan.shared else batch
            arguments = self._arguments(folds[measured], b[measured])
            grams = self._blocks.total(passes.hessians, *arguments, radius[measured, None, None], plan, squares)
            for hessians, fold, gram in zip(result[batch], folds[batch], cycle(grams)):
                hessians[:] = _mapped(gram, self._from_base_of(fold))
        return result

    def hessian_diagonal(self, folds: Ints, b: Floats, radius: Floats) -> Floats:
        first, second = self._blocks.total(passes.curvature_sums, *self._arguments(folds, b), radius[:, None, None])
        # A column is a constant plus parts that are never non-zero in the same row.
        total = first[..., :1].copy()
        constant = self._apply(self._from_base, folds, np.eye(1, first.shape[-1])[None])
        first[..., 0] = second[..., 0] = 0
        cross = 2 * constant * self._apply(self._from_base, folds, first)
        return np.maximum(self._apply(self._from_base.power(2), folds, second) + cross + constant**2 * total, 0)

    def of_rows(self, b: Floats, statistic: Callable[[Floats, Floats, Floats], float]) -> Floats:
        """For every fold, a statistic of its training rows' targets, scores and weights."""
        count = len(self.folds)
        values = []
        for group in np.array_split(self.folds, min(count, 1 + count * self.problem.n_rows // _SCORES_AT_ONCE)):
            parts = self._blocks.map(passes.scored_rows, *self._arguments(group, b[group]))
            by_fold = np.concatenate(list(parts), axis=-1).swapaxes(0, 1)
            values += [statistic(*rows.compress(rows[2] > 0, axis=1)) for rows in by_fold]
        return np.array(values)

    def violation(self, folds: Ints, iterate: Iterate, penalty: Penalty) -> Floats:
        """(folds,): the largest violation of an optimality condition that rounding cannot explain."""
        violation = np.abs(penalty.subgradient(iterate.b, iterate.gradient))
        return np.where(violation <= self._rounding(folds, iterate), 0, violation).max(axis=(1, 2))

    def single_resolves(self, iterate: Iterate, goal: Floats) -> bool:
        """Whether single precision would be quicker, and would give every fold's gradient well within its goal."""
        sizes = self._sizes_in_single
        if sizes is None:
            return False
        # The gradient sums column × slope. A slope is rounded itself, and moves by curvature × its score's rounding.
        scores = (np.abs(iterate.b) * sizes).sum(axis=(1, 2)) + self._offset_size
        error = sizes.max(axis=(1, 2)) * (np.sqrt(iterate.mean_square) + self._typical_curvature * scores)
        return bool((_SINGLE_ROUNDING * error <= goal / 2).all())

    @property
    def _target_key(self) -> tuple[int | None, float]:
        """Objectives of one problem share their intercepts only if they see the same target."""
        return self.problem.positive, self.level

    @property
    def _precision(self) -> Precision:
        if not self.single:
            return "double"
        return "kept" if self._n_dense <= _MOST_KEPT_IN_SINGLE else "single"

    @property
    def _n_dense(self) -> float:
        return self.problem.n_rows * self.row_entries.dense

    @cached_property
    def _sizes_in_single(self) -> Floats | None:
        """(F, 1, P), or None where single precision has no use.

        It is the base columns that are rounded, and a fold's column may be a small difference of them.
        """
        roots = np.sqrt(self._mean_squares)
        large = self._n_dense >= _LEAST_FOR_SINGLE
        in_range = np.all((roots == 0) | ((roots > 1 / _SINGLE_RANGE) & (roots < _SINGLE_RANGE)))
        if not (self._fits.plain_logistic and large and in_range):
            return None
        return self._apply(abs(self._from_base), self.folds, np.tile(roots, (len(self.folds), 1, 1)))

    def _standing_for(self, folds: Ints) -> slice:
        """Which of them give a shared Hessian: the last alone if it has the others' rows, as a final fit does."""
        trains = self._fits.shares[folds] > 0
        return slice(-1, None) if (trains[-1] >= trains).all() else slice(None)

    @cached_property
    def _mean_squares(self) -> Floats:
        """Of the base columns, over all rows."""
        sums = cell_sums(self.problem.design, gram=False)
        return sums.second.sum(axis=0) / sums.weight.sum()

    def _rounding(self, folds: Ints, iterate: Iterate) -> Floats:
        """(folds, 1, P): how far rounding may have moved the gradient, through its terms and through the scores."""
        sizes = self.column_sizes[folds]
        scores = (np.abs(iterate.b) * sizes).sum(axis=2).max(axis=1) + self._offset_size[folds]
        # A robust loss has far less curvature on average than at its minimum; this ratio is 1 for a parabola.
        overall = iterate.mean_square / np.maximum(2 * iterate.value, TINY * (1 + iterate.mean_square))
        curvature = np.where(iterate.mean_square > 0, np.minimum(self._typical_curvature[folds], overall), 0)
        if self.loss.robust:
            # However large the residuals are, the minimum has a row in the bend for each coefficient.
            curvature = np.maximum(curvature, min(1, self.problem.size / self.problem.n_rows))
        # Class labels, shares, and counts that are all 0, are known on a scale of 1.
        no_counts = (self.loss.link == "log") & (self._response[folds, 0] == 0)
        unit = np.where((self.loss.link not in ("identity", "log")) | no_counts, 1, 0)
        return _ROUNDING * sizes * (np.sqrt(iterate.mean_square) + curvature * scores + unit)[:, None, None]

    def _arguments(self, folds: Ints, b: Floats) -> tuple[passes.Fits, Floats]:
        return self._fits.select(folds), self._apply(self._to_base, folds, b)

    def _set_maps(self, to_base: list[csc_array]) -> None:
        self._from_base_of = cache(lambda fold: to_base[fold].T)
        self._to_base = block_diag(to_base, "csc")
        self._from_base = self._to_base.T

    def _apply(self, matrix: csc_array, folds: Ints, values: Floats) -> Floats:
        """Maps the last axis of (folds, ..., n) values, each fold by its own diagonal block of `matrix`."""
        count = len(self.folds)
        inner = values.shape[1:-1]
        stacked = np.zeros((count, values.shape[-1], math.prod(inner)))
        stacked[folds] = values.reshape(len(values), -1, values.shape[-1]).swapaxes(1, 2)
        mapped = (matrix @ stacked.reshape(matrix.shape[1], -1)).reshape(count, -1, stacked.shape[-1])
        return np.ascontiguousarray(mapped[folds].swapaxes(1, 2)).reshape(len(folds), *inner, -1)


def _mapped(grams: Floats, from_base: csr_array) -> Floats:
    """A G A' for each symmetric G, by two sparse products with all of them side by side."""
    size, width = from_base.shape
    half = from_base @ grams.swapaxes(0, 1).reshape(width, -1)
    whole = from_base @ half.reshape(size, -1, width).T.reshape(width, -1)
    return whole.reshape(size, -1, size).swapaxes(0, 1)


def _class_weights(problem: Problem) -> Floats | None:
    weights = [fold.class_weights for fold in problem.folds]
    given = [each for each in weights if each is not None]
    if not given:
        return None
    return np.array([np.ones_like(given[0]) if each is None else each for each in weights])
