"""Minimises  sum of max(upper r, lower r) + sum(l2 b²) / 2,  where r = kinks - b @ columns and lower <= 0 <= upper.

Mehrotra's predictor-corrector method. The dual variables are the rows' slopes, each between its lower and upper.
An iteration costs one weighted Gram matrix, and memory is linear in the rows.

Tuning on a small table solves thousands of tiny problems, whose time would all be Python's. Those run the same
functions as one kernel, so the functions keep to what Numba can compile.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from app.compute.arrays import EPSILON, Bools, Floats, for_kernel
from app.compute.kernels import kernel, subroutine
from app.compute.solvers.nonsmooth.normal_equations import PivotedFactor, factorise, solve

MAX_ITERATIONS = 200
_TO_BOUNDARY = 0.9995
_STALLED = 3
"""Iterations without a smaller gap, after which rounding has taken over."""
_SMALL = 1_000_000
"""Rows times columns squared."""

OnStep = Callable[[Floats, float], None]


class Kinked(NamedTuple):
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


class Vertex(NamedTuple):
    b: Floats
    slopes: Floats
    at_kink: Bools


class _State(NamedTuple):
    b: Floats
    below: Floats
    above: Floats
    """The slopes' distances from their bounds."""
    positive: Floats
    negative: Floats
    """The residuals' two parts."""
    residuals: Floats
    infeasibility: Floats


def minimise_kinked(
    problem: Kinked, start: Floats, goal: float, max_iterations: int, on_step: OnStep, *, every_step: bool
) -> tuple[Vertex, int]:
    """Stops at a duality gap of `goal`, and counts the iterations.

    `on_step` gets b and the gap. A small problem leaves it out, unless it must see `every_step`.
    """
    small = 0 < problem.columns.size * len(start) <= _SMALL
    # Compiling takes longer than any small fit, so none waits for it.
    if small and not every_step and _minimise_compiled.suits(0):
        columns, kinks, lower, upper, l2 = map(for_kernel, problem)
        start = for_kernel(start)
        b, slopes, at_kink, iterations = _minimise_compiled(
            columns, kinks, lower, upper, l2, start, goal, max_iterations
        )
        return Vertex(b, slopes, at_kink), iterations
    with np.errstate(all="ignore"):
        return _minimise(problem, start, goal, max_iterations, on_step)


@kernel("(f8[:, ::1], f8[::1], f8[::1], f8[::1], f8[::1], f8[::1], f8, i8)", in_python=False)
def _minimise_compiled(
    columns: Floats, kinks: Floats, lower: Floats, upper: Floats, l2: Floats, start: Floats, goal: float, most: int
) -> tuple[Floats, Floats, Bools, int]:
    found, iterations = _minimise(Kinked(columns, kinks, lower, upper, l2), start, goal, most, None)
    return found.b, found.slopes, found.at_kink, iterations


@subroutine(reordered=False)
def _minimise(problem: Kinked, start: Floats, goal: float, most: int, on_step: OnStep | None) -> tuple[Vertex, int]:
    state, size = _first_state(problem, start)
    best, least = state, _gap(state, size)
    stalled = iterations = 0
    while least > goal and stalled < _STALLED and iterations < most:
        state = _step(problem, state)
        gap = _gap(state, size)
        if not np.isfinite(gap):
            break
        iterations += 1
        if on_step is not None:
            on_step(state.b, gap)
        # Early on the gap may rise for a while, as the iterates find the central path.
        stalled = 0 if gap < 0.9 * least or least > 1e6 * goal else stalled + 1
        if gap < least:
            best, least = state, gap
    # A row is at its kink if its residual is nearer to 0 than its slope is to a bound, each on its own scale.
    freedom = np.minimum(best.below, best.above) / (best.below + best.above)
    at_kink = np.abs(best.residuals) < size * freedom
    return _crossover(problem, Vertex(best.b, problem.lower + best.below, at_kink), least), iterations


@subroutine(reordered=False)
def _first_state(problem: Kinked, b: Floats) -> tuple[_State, float]:
    """And the size of a typical residual."""
    width = problem.upper - problem.lower
    # Slopes of 0 satisfy the dual's equations. A row whose bounds end at 0 has to start further in.
    below = _clip(-problem.lower, 0.01 * width, 0.99 * width)
    residuals = problem.kinks - b @ problem.columns
    size = width @ np.abs(residuals) / width.sum() or 1.0
    margin = size * width.mean() / np.maximum(width, width.mean())
    positive, negative = np.maximum(residuals, 0) + margin, np.maximum(-residuals, 0) + margin
    return _state_at(problem, b, below, width - below, positive, negative), size


@subroutine(reordered=False)
def _state_at(problem: Kinked, b: Floats, below: Floats, above: Floats, positive: Floats, negative: Floats) -> _State:
    infeasibility = problem.columns @ (problem.lower + below) - problem.l2 * b
    return _State(b, below, above, positive, negative, problem.kinks - b @ problem.columns, infeasibility)


@subroutine(reordered=False)
def _gap(state: _State, size: float) -> float:
    slack = np.maximum(state.above * state.residuals, -state.below * state.residuals).sum()
    return float(slack + np.abs(state.infeasibility) @ (np.abs(state.b) + size))


@subroutine(reordered=False)
def _step(problem: Kinked, state: _State) -> _State:
    b, below, above, positive, negative, residuals, _ = state
    ratio_up, ratio_down = positive / above, negative / below
    weights = 1 / (ratio_up + ratio_down)
    factor = factorise(problem.columns, weights, problem.l2)

    # The predictor aims at no gap. How far it gets sets the barrier.
    d_b, d_slopes = _direction(problem, state, factor, weights, residuals)
    d_positive = ratio_up * d_slopes - positive
    d_negative = -ratio_down * d_slopes - negative
    dual, primal = _step_lengths(problem, state, d_slopes, d_positive, d_negative)
    gap = above @ positive + below @ negative
    predicted = (above - dual * d_slopes) @ (positive + primal * d_positive)
    predicted += (below + dual * d_slopes) @ (negative + primal * d_negative)
    barrier = (predicted / gap) ** 3 * gap / (2 * len(below))

    # The corrector adds the barrier and the second-order terms.
    extra_positive = (barrier + d_slopes * d_positive) / above
    extra_negative = (barrier - d_slopes * d_negative) / below
    d_b, d_slopes = _direction(problem, state, factor, weights, residuals - extra_positive + extra_negative)
    d_positive = extra_positive + ratio_up * d_slopes - positive
    d_negative = extra_negative - ratio_down * d_slopes - negative
    dual, primal = _step_lengths(problem, state, d_slopes, d_positive, d_negative)
    below, above = below + dual * d_slopes, above - dual * d_slopes
    positive, negative = positive + primal * d_positive, negative + primal * d_negative
    return _state_at(problem, b + primal * d_b, below, above, positive, negative)


@subroutine(reordered=False)
def _direction(
    problem: Kinked, state: _State, factor: PivotedFactor, weights: Floats, residuals: Floats
) -> tuple[Floats, Floats]:
    """Of b and of the slopes."""
    d_b = solve(factor, problem.columns @ (weights * residuals) + state.infeasibility)
    return d_b, weights * (residuals - d_b @ problem.columns)


@subroutine(reordered=False)
def _step_lengths(
    problem: Kinked, state: _State, d_slopes: Floats, d_positive: Floats, d_negative: Floats
) -> tuple[float, float]:
    """The shares of a step that keep the slopes, and the residuals' parts, inside their bounds."""
    dual = np.maximum(-d_slopes / state.below, d_slopes / state.above).max()
    primal = np.maximum(-d_positive / state.positive, -d_negative / state.negative).max()
    if problem.l2.any():
        # The ridge term ties slopes to coefficients, so both must go equally far.
        dual = primal = max(dual, primal)
    return _TO_BOUNDARY / max(dual, _TO_BOUNDARY), _TO_BOUNDARY / max(primal, _TO_BOUNDARY)


@subroutine(reordered=False)
def _crossover(problem: Kinked, near: Vertex, gap: float) -> Vertex:
    """Once it is known which rows lie at their kink, linear equations give the last digits. Kept if it is better."""
    columns, kinks, lower, upper, l2 = problem
    residuals = kinks - near.b @ columns
    held = np.flatnonzero(near.at_kink)
    # A slope is its lower bound plus a distance, which may round to just beyond the upper one.
    slopes = _clip(np.where(near.at_kink, near.slopes, np.where(residuals > 0, upper, lower)), lower, upper)
    room = np.sqrt(np.minimum(upper - slopes, slopes - lower)[held])
    # The held rows fix b in some directions, and the ridge term decides the others.
    fixed, loose, right = _directions(columns[:, held] * room)
    b = near.b + (right @ (residuals[held] * room)) @ fixed
    negative_gradient = columns @ slopes
    if len(loose):
        along_loose = loose @ (negative_gradient - l2 * b)
        b += np.linalg.lstsq((loose * l2) @ loose.T, along_loose, len(loose) * EPSILON)[0] @ loose
    slopes[held] += room * ((fixed @ (l2 * b - negative_gradient)) @ right)
    slopes = _clip(slopes, lower, upper)

    residuals = kinks - b @ columns
    new_gap = (np.maximum(upper * residuals, lower * residuals) - slopes * residuals).sum()
    new_gap += np.abs(columns @ slopes - l2 * b) @ (np.abs(b) + np.abs(residuals).mean())
    return Vertex(b, slopes, near.at_kink) if new_gap < gap else near


@subroutine(reordered=False)
def _directions(held: Floats) -> tuple[Floats, Floats, Floats]:
    """From held = U S V', each as rows: U / S up to the rank, U beyond it, and V up to it."""
    size, count = held.shape
    if not held.size:
        return np.zeros((0, size)), np.eye(size), np.zeros((0, count))
    left, values, right = np.linalg.svd(held, count < size)
    rank = (values > 1e-11 * values[0]).sum()
    return (left[:, :rank] / values[:rank]).T.copy(), left[:, rank:].T.copy(), right[:rank].copy()


@subroutine(reordered=False)
def _clip(values: Floats, least: Floats, most: Floats) -> Floats:
    return np.minimum(np.maximum(values, least), most)
