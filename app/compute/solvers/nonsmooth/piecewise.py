"""Fits a loss with a kink (absolute, quantile, hinge) under the elastic net, for one fold.

Only the rows near their kink decide the answer. Given a rough guess, the others are merged into a single row, and
the answer stands once none of them turns out to have changed sides (after Portnoy and Koenker, 1997).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from app.compute import collinearity as rank
from app.compute.arrays import Bools, Floats
from app.compute.losses import PiecewiseLinear
from app.compute.problem import FoldRows, Problem
from app.compute.quantiles import WeightedValues
from app.compute.solution import Options, Path, Step
from app.compute.solvers.nonsmooth.interior_point import MAX_ITERATIONS, Kinked, minimise_kinked

_EPSILON = float(np.finfo(float).eps)
# The last digits cost an iteration or two, and they are what shows which coefficients are 0.
_MARGIN, _LOOSEST = 1e-3, 1e-10
_FEW_ROWS = 3000


def solve(problem: Problem, strengths: Floats, options: Options) -> Path:
    rows, free = problem.rows(0), problem.scalings[0].free
    whole = kinked_rows(problem, rows)
    null = null_model(whole, intercept=problem.intercept)
    yardstick = yardstick_of(whole, null)
    path = Path.blank("interior_point", (1, len(strengths), 1, problem.size))
    path.duals = np.zeros((1, len(strengths), len(rows.y))) if options.keep_duals else None
    tolerance, guess = options.tolerance_for(exact=True), None
    strongest_pull = (whole.upper - whole.lower).sum() * max(whole.columns.max(), -whole.columns.min())
    for index, strength in enumerate(strengths):
        l1, l2 = problem.penalty_weights(0, *strength)
        # No slope can outweigh a penalty this large, so its coefficient is 0.
        open_columns = free & (l1 <= strongest_pull)
        basis: Floats = np.eye(problem.size)[:, open_columns]
        if not (l1.any() or l2.any()):
            # Whitened columns span no direction in which collinear ones cancel, which gives the smallest solution.
            basis = rank.dependence(problem, 0).root
        run = _Run(whole, basis, l1, l2, min(_MARGIN * tolerance, _LOOSEST) * yardstick, options)
        share = options.for_share(index / len(strengths), 1 / len(strengths))
        b, slopes = run.solve(guess, null, partial(_report, share, yardstick))
        path.coefficients[0, index, 0] = guess = b
        path.objective[0, index] = replace(whole, l2=l2).value(b) + l1 @ np.abs(b)
        path.optimality[0, index] = _duality_gap(whole, l1, l2, b, slopes, yardstick) / yardstick
        path.iterations[0, index], path.history = run.iterations, run.history
        if path.duals is not None:
            path.duals[0, index] = slopes
    path.converged = path.optimality <= tolerance
    if options.final:
        path.history = [*path.history[:-1], Step(path.objective[0, -1], path.optimality[0, -1] * yardstick)]
    return path


def kinked_rows(problem: Problem, rows: FoldRows) -> Kinked:
    assert isinstance(problem.loss, PiecewiseLinear)
    kinks, lower, upper = problem.loss.pieces(rows.y)
    return Kinked(rows.columns, kinks - rows.offset, lower * rows.weights, upper * rows.weights, np.zeros(problem.size))


def null_model(rows: Kinked, *, intercept: bool) -> Floats:
    """The best constant is the kink at which the objective's slope changes sign."""
    b = np.zeros(len(rows.columns))
    if intercept:
        b[0] = WeightedValues(rows.kinks, rows.upper - rows.lower).at(rows.upper.sum())
    return b


def yardstick_of(rows: Kinked, null: Floats) -> float:
    """The intercept-only objective, and above 0 even where the intercept explains everything."""
    return max(rows.value(null), _EPSILON * abs(null[0]), 1e-300)


def _report(options: Options, yardstick: float, gap: float) -> None:
    options.progress(float(np.clip(np.log(max(gap / yardstick, _LOOSEST)) / np.log(_LOOSEST), 0, 1)))


class _Run:
    """One strength. Its coefficients are those of `basis`, and an L1 term is one more row with a kink at 0."""

    def __init__(self, rows: Kinked, basis: Floats, l1: Floats, l2: Floats, goal: float, options: Options) -> None:
        self._rows, self._basis, self._l1, self._l2, self._goal, self._options = rows, basis, l1, l2, goal, options
        self._lassoed = np.flatnonzero((l1 > 0) & basis.any(axis=1))
        self.iterations = 0
        self.history: list[Step] = []

    def solve(self, guess: Floats | None, null: Floats, on_gap: Callable[[float], None]) -> tuple[Floats, Floats]:
        """The coefficients, and each row's slope."""
        rows, n_rows = self._rows, len(self._rows.kinks)
        count = int(max(_FEW_ROWS, 2 * (n_rows * np.sqrt(self._basis.shape[1])) ** (2 / 3), 10 * self._basis.shape[1]))
        if 3 * count > n_rows:
            return self._minimise(rows, null if guess is None else guess, self._goal, on_gap)
        if guess is None:
            sample = np.random.default_rng(0).random(n_rows) < count / n_rows
            some = _take(rows, sample)
            some = replace(some, lower=some.lower * n_rows / count, upper=some.upper * n_rows / count)
            guess = self._minimise(some, null, 1e9 * self._goal, lambda _: None)[0]
        # A row far from the centre moves further for the same error in the coefficients.
        reach = np.sqrt(np.einsum("pn,pn->n", rows.columns, rows.columns)) + _EPSILON
        residuals, near = rows.residuals(guess), np.zeros(n_rows, bool)
        distance = np.abs(residuals) / reach
        slopes = np.where(residuals > 0, rows.upper, rows.lower)
        while 2 * count < n_rows:
            near |= distance <= np.partition(distance, count)[count]
            for _ in range(4):
                b, found = self._minimise(_with_merged(rows, near, slopes), guess, self._goal, on_gap)
                crossed = ~near & (np.where(residuals > 0, 1, -1) * rows.residuals(b) < 0)
                if not crossed.any() and found[-1] > 1 - 1e-6:
                    slopes[near] = found[:-1]
                    return b, slopes
                if not 0 < crossed.sum() <= count / 2:
                    break
                near |= crossed
            count *= 2
        return self._minimise(rows, guess, self._goal, on_gap)

    def _minimise(
        self, rows: Kinked, guess: Floats, goal: float, on_gap: Callable[[float], None]
    ) -> tuple[Floats, Floats]:
        basis, l1 = self._basis, self._l1[self._lassoed]
        problem = Kinked(
            np.hstack([basis.T @ rows.columns, basis[self._lassoed].T]),
            np.append(rows.kinks, np.zeros(len(l1))),
            np.append(rows.lower, -l1),
            np.append(rows.upper, l1),
            self._l2 @ basis**2,
        )

        def on_step(b: Floats, gap: float) -> None:
            on_gap(gap)
            if self._options.final:
                self.history.append(Step(problem.value(b), gap))

        self.history = []
        start = np.linalg.lstsq(basis, guess)[0] if not (self._l1.any() or self._l2.any()) else guess @ basis
        found = minimise_kinked(problem, start, goal, self._options.max_iterations or MAX_ITERATIONS, on_step)
        self.iterations += found.iterations
        b, n_rows = basis @ found.b, len(rows.kinks)
        b[self._lassoed[found.at_kink[n_rows:]]] = 0
        return b, found.slopes[:n_rows]


def _take(rows: Kinked, chosen: Bools) -> Kinked:
    return Kinked(rows.columns.compress(chosen, 1), rows.kinks[chosen], rows.lower[chosen], rows.upper[chosen], rows.l2)


def _with_merged(rows: Kinked, near: Bools, slopes: Floats) -> Kinked:
    """The near rows, then max(0, sum of slope × residual) for the rest: never above their loss, and equal to it now."""
    kept, far = _take(rows, near), np.where(near, 0, slopes)
    return Kinked(
        np.column_stack([kept.columns, rows.columns @ far]),
        np.append(kept.kinks, rows.kinks @ far),
        np.append(kept.lower, 0),
        np.append(kept.upper, 1),
        rows.l2,
    )


def _duality_gap(rows: Kinked, l1: Floats, l2: Floats, b: Floats, slopes: Floats, yardstick: float) -> float:
    """From all the rows. Slopes that break the dual's equations are charged for a move of the objective's size."""
    residuals, pull = rows.residuals(b), rows.columns @ slopes - l2 * b
    gap = (np.maximum(rows.upper * residuals, rows.lower * residuals) - slopes * residuals).sum()
    allowed = np.clip(pull, -l1, l1)
    gap += l1 @ np.abs(b) - allowed @ b
    rounding = 8 * _EPSILON * ((rows.upper - rows.lower) @ np.abs(rows.kinks) + np.abs(b).sum())
    gap += np.abs(pull - allowed).max() * yardstick
    return float(gap) if gap > rounding else 0.0
