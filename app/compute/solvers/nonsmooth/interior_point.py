"""Minimises  sum of max(upper r, lower r) + sum(l2 b²) / 2,  where r = kinks - b @ columns and lower <= 0 <= upper.

Mehrotra's predictor-corrector method on the dual, in which each row has one slope between its lower and upper.
An iteration costs one weighted Gram matrix, and memory is linear in the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from app.compute.arrays import Bools, Floats
from app.compute.design.products import dense_gram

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

    def value(self, b: Floats) -> float:
        residuals = self.residuals(b)
        return float(np.maximum(self.upper * residuals, self.lower * residuals).sum() + self.l2 @ b**2 / 2)


@dataclass(frozen=True)
class Vertex:
    b: Floats
    slopes: Floats
    """The dual solution."""
    at_kink: Bools
    iterations: int


def minimise_kinked(
    problem: Kinked, start: Floats, goal: float, max_iterations: int, on_step: Callable[[Floats, float], None]
) -> Vertex:
    """Stops at a duality gap of `goal`. `on_step` gets the coefficients and the gap."""
    state = _State(problem, start)
    best, least, idle, iterations = state.vertex(0), state.gap(), 0, 0
    while least > goal and idle < _STALLED and iterations < max_iterations:
        with np.errstate(all="ignore"):
            state.step()
            gap = state.gap()
        if not np.isfinite(gap):
            break
        iterations += 1
        on_step(state.b, gap)
        # Early on the gap may rise for a while, as the iterates find the middle of the feasible set.
        idle = 0 if gap < 0.9 * least or least > 1e6 * goal else idle + 1
        if gap < least:
            best, least = state.vertex(iterations), gap
    return replace(_snapped(problem, best, least), iterations=iterations)


def _snapped(problem: Kinked, near: Vertex, gap: float) -> Vertex:
    """Once it is known which rows lie at their kink, linear equations give the last digits. Kept if it is better."""
    residuals, held = problem.residuals(near.b), near.at_kink
    slopes = np.where(held, near.slopes, np.where(residuals > 0, problem.upper, problem.lower))
    room = np.minimum(problem.upper - slopes, slopes - problem.lower)[held] ** 0.5
    left, values, right = np.linalg.svd(problem.columns[:, held] * room, full_matrices=held.sum() < len(near.b))
    rank = int((values > 1e-11 * values.max(initial=0)).sum())
    fixed, loose, right = left[:, :rank] / values[:rank], left[:, rank:], right[:rank]
    b = near.b + fixed @ (right @ (residuals[held] * room))
    pull = problem.columns @ slopes
    b += loose @ np.linalg.lstsq(loose.T * problem.l2 @ loose, (pull - problem.l2 * b) @ loose)[0]
    slopes[held] += room * ((problem.l2 * b - pull) @ fixed @ right)
    slopes = np.clip(slopes, problem.lower, problem.upper)
    residuals = problem.residuals(b)
    slack = (np.maximum(problem.upper * residuals, problem.lower * residuals) - slopes * residuals).sum()
    slack += np.abs(problem.columns @ slopes - problem.l2 * b) @ (np.abs(b) + np.abs(residuals).mean())
    return replace(near, b=b, slopes=slopes) if slack < gap else near


class _State:
    """Slopes are held as their distances from both bounds, and a residual as its positive and negative parts."""

    def __init__(self, problem: Kinked, start: Floats) -> None:
        self._problem, self.b = problem, start
        width = problem.upper - problem.lower
        # Slopes of 0 satisfy the dual's equations. A row whose bounds end at 0 has to start further in.
        self._below = np.clip(-problem.lower, 0.01 * width, 0.99 * width)
        self._above = width - self._below
        self._residuals = problem.residuals(start)
        self._size = float(width @ np.abs(self._residuals) / width.sum()) or 1.0
        margin = self._size * width.mean() / np.maximum(width, width.mean())
        self._positive = np.maximum(self._residuals, 0) + margin
        self._negative = np.maximum(-self._residuals, 0) + margin
        self._measure()

    def vertex(self, iterations: int) -> Vertex:
        freedom = np.minimum(self._below, self._above) / (self._below + self._above)
        at_kink = np.abs(self._residuals) < self._size * freedom
        return Vertex(self.b, self._problem.lower + self._below, at_kink, iterations)

    def gap(self) -> float:
        slack = np.maximum(self._above * self._residuals, -self._below * self._residuals).sum()
        return float(slack + np.abs(self._imbalance) @ (np.abs(self.b) + self._size))

    def step(self) -> None:
        below, above, positive, negative = self._below, self._above, self._positive, self._negative
        push_up, push_down = positive / above, negative / below
        weights = 1 / (push_up + push_down)
        solve = _factorised(dense_gram(self._problem.columns, weights), self._problem.l2)

        def direction(aim: Floats) -> tuple[Floats, Floats]:
            move = solve(self._problem.columns @ (weights * aim) + self._imbalance)
            return move, weights * (aim - move @ self._problem.columns)

        move, slide = direction(self._residuals)
        more_positive, more_negative = push_up * slide - positive, -push_down * slide - negative
        dual, primal = self._reach(slide, more_positive, more_negative)
        now = above @ positive + below @ negative
        then = (above - dual * slide) @ (positive + primal * more_positive)
        then += (below + dual * slide) @ (negative + primal * more_negative)
        centre = (then / now) ** 3 * now / (2 * len(below))

        lift_positive = (centre + slide * more_positive) / above
        lift_negative = (centre - slide * more_negative) / below
        move, slide = direction(self._residuals - lift_positive + lift_negative)
        more_positive = lift_positive + push_up * slide - positive
        more_negative = lift_negative - push_down * slide - negative
        dual, primal = self._reach(slide, more_positive, more_negative)
        slide *= dual
        self._below, self._above = below + slide, above - slide
        self._positive, self._negative = positive + primal * more_positive, negative + primal * more_negative
        self.b = self.b + primal * move
        self._residuals = self._problem.residuals(self.b)
        self._measure()

    def _measure(self) -> None:
        problem = self._problem
        self._imbalance = problem.columns @ (problem.lower + self._below) - problem.l2 * self.b

    def _reach(self, slide: Floats, more_positive: Floats, more_negative: Floats) -> tuple[float, float]:
        """The shares of a step that keep the slopes, and the residuals' parts, inside their bounds."""
        dual = max(-(slide / self._below).min(), (slide / self._above).max())
        primal = -min((more_positive / self._positive).min(), (more_negative / self._negative).min())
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
    kept, factor = pivots[:rank] - 1, factor[:rank, :rank]

    def solve(right: Floats) -> Floats:
        solution = np.zeros(len(right))
        if rank:
            solution[kept] = lapack.dpotrs(factor, (right * units)[kept])[0]
        return solution * units

    return solve
