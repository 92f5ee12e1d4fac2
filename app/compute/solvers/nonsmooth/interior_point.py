"""Minimises  sum of max(upper r, lower r) + sum(l2 b²) / 2,  where r = kinks - b @ columns and lower <= 0 <= upper.

Mehrotra's predictor-corrector method. The dual variables are the rows' slopes, each between its lower and upper.
An iteration costs one weighted Gram matrix, and memory is linear in the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from app.compute.arrays import Bools, Floats
from app.compute.design.groups import Dense

MAX_ITERATIONS = 200
_TO_BOUNDARY = 0.9995
_STALLED = 3
"""Iterations without a smaller gap, after which rounding has taken over."""


@dataclass(frozen=True)
class Kinked:
    columns: Floats
    """(P, n)."""
    kinks: Floats
    lower: Floats
    upper: Floats
    l2: Floats

    def residuals(self, b: Floats) -> Floats:
        return self.kinks - b @ self.columns

    def losses(self, residuals: Floats) -> Floats:
        return np.maximum(self.upper * residuals, self.lower * residuals)

    def value(self, b: Floats) -> float:
        return float(self.losses(self.residuals(b)).sum() + self.l2 @ b**2 / 2)


@dataclass(frozen=True)
class Vertex:
    b: Floats
    slopes: Floats
    at_kink: Bools


def minimise_kinked(
    problem: Kinked, start: Floats, goal: float, max_iterations: int, on_step: Callable[[Floats, float], None]
) -> tuple[Vertex, int]:
    """Stops at a duality gap of `goal`, and counts the iterations. `on_step` gets b and the gap."""
    state = _State(problem, start)
    best = state.vertex()
    least = state.gap()
    stalled = iterations = 0
    while least > goal and stalled < _STALLED and iterations < max_iterations:
        with np.errstate(all="ignore"):
            state.step()
            gap = state.gap()
        if not np.isfinite(gap):
            break
        iterations += 1
        on_step(state.b, gap)
        # Early on the gap may rise for a while, as the iterates find the central path.
        stalled = 0 if gap < 0.9 * least or least > 1e6 * goal else stalled + 1
        if gap < least:
            best = state.vertex()
            least = gap
    return _crossover(problem, best, least), iterations


def _crossover(problem: Kinked, near: Vertex, gap: float) -> Vertex:
    """Once it is known which rows lie at their kink, linear equations give the last digits. Kept if it is better."""
    residuals = problem.residuals(near.b)
    held = near.at_kink
    slopes = np.where(held, near.slopes, np.where(residuals > 0, problem.upper, problem.lower))
    # A slope is its lower bound plus a distance, which may round to just beyond the upper one.
    slopes = np.clip(slopes, problem.lower, problem.upper)
    room = np.minimum(problem.upper - slopes, slopes - problem.lower)[held] ** 0.5
    left, values, right = np.linalg.svd(problem.columns[:, held] * room, full_matrices=held.sum() < len(near.b))
    rank = int((values > 1e-11 * values.max(initial=0)).sum())
    # The held rows fix b in some directions, and the ridge term decides the others.
    fixed = left[:, :rank] / values[:rank]
    loose = left[:, rank:]
    right = right[:rank]
    b = near.b + fixed @ (right @ (residuals[held] * room))
    negative_gradient = problem.columns @ slopes
    b += loose @ np.linalg.lstsq(loose.T * problem.l2 @ loose, (negative_gradient - problem.l2 * b) @ loose)[0]
    slopes[held] += room * ((problem.l2 * b - negative_gradient) @ fixed @ right)
    slopes = np.clip(slopes, problem.lower, problem.upper)

    residuals = problem.residuals(b)
    new_gap = (problem.losses(residuals) - slopes * residuals).sum()
    new_gap += np.abs(problem.columns @ slopes - problem.l2 * b) @ (np.abs(b) + np.abs(residuals).mean())
    return Vertex(b, slopes, held) if new_gap < gap else near


class _State:
    """Slopes are held as their distances from both bounds, and a residual as its positive and negative parts."""

    def __init__(self, problem: Kinked, start: Floats) -> None:
        self._problem = problem
        width = problem.upper - problem.lower
        # Slopes of 0 satisfy the dual's equations. A row whose bounds end at 0 has to start further in.
        self._below = np.clip(-problem.lower, 0.01 * width, 0.99 * width)
        self._above = width - self._below
        self._move_to(start)
        self._size = float(width @ np.abs(self._residuals) / width.sum()) or 1.0
        margin = self._size * width.mean() / np.maximum(width, width.mean())
        self._positive = np.maximum(self._residuals, 0) + margin
        self._negative = np.maximum(-self._residuals, 0) + margin

    def vertex(self) -> Vertex:
        freedom = np.minimum(self._below, self._above) / (self._below + self._above)
        at_kink = np.abs(self._residuals) < self._size * freedom
        return Vertex(self.b, self._problem.lower + self._below, at_kink)

    def gap(self) -> float:
        slack = np.maximum(self._above * self._residuals, -self._below * self._residuals).sum()
        return float(slack + np.abs(self._infeasibility) @ (np.abs(self.b) + self._size))

    def step(self) -> None:
        below, above = self._below, self._above
        positive, negative = self._positive, self._negative
        ratio_up, ratio_down = positive / above, negative / below
        weights = 1 / (ratio_up + ratio_down)
        columns = self._problem.columns
        solve = _factorised(Dense(columns).gram(weights), self._problem.l2)

        def direction(residuals: Floats) -> tuple[Floats, Floats]:
            d_b = solve(columns @ (weights * residuals) + self._infeasibility)
            return d_b, weights * (residuals - d_b @ columns)

        # The predictor aims at no gap. How far it gets sets the barrier.
        d_b, d_slopes = direction(self._residuals)
        d_positive = ratio_up * d_slopes - positive
        d_negative = -ratio_down * d_slopes - negative
        dual, primal = self._step_lengths(d_slopes, d_positive, d_negative)
        gap = above @ positive + below @ negative
        predicted = (above - dual * d_slopes) @ (positive + primal * d_positive)
        predicted += (below + dual * d_slopes) @ (negative + primal * d_negative)
        barrier = (predicted / gap) ** 3 * gap / (2 * len(below))

        # The corrector adds the barrier and the second-order terms.
        extra_positive = (barrier + d_slopes * d_positive) / above
        extra_negative = (barrier - d_slopes * d_negative) / below
        d_b, d_slopes = direction(self._residuals - extra_positive + extra_negative)
        d_positive = extra_positive + ratio_up * d_slopes - positive
        d_negative = extra_negative - ratio_down * d_slopes - negative
        dual, primal = self._step_lengths(d_slopes, d_positive, d_negative)
        d_slopes *= dual
        self._below, self._above = below + d_slopes, above - d_slopes
        self._positive = positive + primal * d_positive
        self._negative = negative + primal * d_negative
        self._move_to(self.b + primal * d_b)

    def _move_to(self, b: Floats) -> None:
        problem = self._problem
        self.b = b
        self._residuals = problem.residuals(b)
        self._infeasibility = problem.columns @ (problem.lower + self._below) - problem.l2 * b

    def _step_lengths(self, d_slopes: Floats, d_positive: Floats, d_negative: Floats) -> tuple[float, float]:
        """The shares of a step that keep the slopes, and the residuals' parts, inside their bounds."""
        dual = max(-(d_slopes / self._below).min(), (d_slopes / self._above).max())
        primal = -min((d_positive / self._positive).min(), (d_negative / self._negative).min())
        if self._problem.l2.any():
            # The ridge term ties slopes to coefficients, so both must go equally far.
            dual = primal = max(dual, primal)
        return _TO_BOUNDARY / max(dual, _TO_BOUNDARY), _TO_BOUNDARY / max(primal, _TO_BOUNDARY)


def _factorised(gram: Floats, l2: Floats) -> Callable[[Floats], Floats]:
    """Near the end the weights span many orders of magnitude. A direction lost in their rounding stays as it is."""
    diagonal = np.einsum("jj->j", gram)
    diagonal += l2
    units = np.where(diagonal > 0, diagonal, 1) ** -0.5
    factor, pivots, rank, _ = lapack.dpstrf(gram * np.outer(units, units), tol=1e-15)
    kept = pivots[:rank] - 1
    factor = factor[:rank, :rank]

    def solve(right: Floats) -> Floats:
        solution = np.zeros(len(right))
        if rank:
            solution[kept] = lapack.dpotrs(factor, (right * units)[kept])[0]
        return solution * units

    return solve
