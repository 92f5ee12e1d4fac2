"""Minimises  mean loss + penalty  for one fold, where the loss has a kink (absolute, quantile, hinge).

Only the rows near their kink decide the answer. Given a rough guess, the others are merged into a single row, and
the answer stands once none of them turns out to have changed sides (after Portnoy and Koenker, 1997).
That halves the time on 50,000 rows.
"""

import numpy as np

from app.compute.arrays import EPSILON, TINY, Bools, Floats
from app.compute.collinearity import dependence
from app.compute.losses import PiecewiseLinear
from app.compute.penalties import Penalty
from app.compute.problem import FoldRows, Problem
from app.compute.quantiles import WeightedValues
from app.compute.solution import Options, Path, Step
from app.compute.solvers.nonsmooth.interior_point import MAX_ITERATIONS, Kinked, minimise_kinked
from app.progress import Tick, part_of

# The last digits cost an iteration or two, and they are what shows which coefficients are 0.
_MARGIN = 1e-3
_LOOSEST = 1e-10
_FEW_ROWS = 3000


def solve(problem: Problem, lambdas: Floats, options: Options) -> Path:
    rows = kinked_rows(problem, problem.rows(0))
    null, null_objective = null_fit(rows, intercept=problem.intercept)
    path = Path.blank("interior_point", problem, lambdas)
    path.duals = np.zeros((1, len(lambdas), len(rows.kinks))) if options.keep_duals else None
    largest_gradient = (rows.upper - rows.lower).sum() * max(rows.columns.max(), -rows.columns.min())
    unit = problem.penalty(0)
    b = None
    for index, lambda_ in enumerate(lambdas):
        penalty = unit.at(lambda_)
        # Where l1 outweighs any gradient, the coefficient is 0.
        basis: Floats = np.eye(problem.size)[:, problem.scalings[0].free & (penalty.l1 <= largest_gradient)]
        if not (penalty.l1.any() or penalty.l2.any()):
            # Whitened columns span no direction in which collinear ones cancel, which gives the smallest solution.
            basis = dependence(problem, 0).root
        progress = part_of(options.progress, index / len(lambdas), 1 / len(lambdas))
        fit = _KinkedFit(basis, penalty, null_objective, options, progress)
        b, slopes = fit.solve(rows, b, null)
        path.coefficients[0, index, 0] = b
        path.objective[0, index] = rows._replace(l2=penalty.l2).value(b) + penalty.l1 @ np.abs(b)
        path.optimality[0, index] = _duality_gap(rows, penalty, b, slopes, null_objective) / null_objective
        path.iterations[0, index] = fit.iterations
        path.history = fit.history
        progress(1)
        if path.duals is not None:
            path.duals[0, index] = slopes
    path.converged = path.optimality <= options.tolerance_for(exact=True)
    if options.final:
        path.history[-1:] = [Step(path.objective[0, -1], path.optimality[0, -1] * null_objective)]
    return path


def kinked_rows(problem: Problem, rows: FoldRows) -> Kinked:
    assert isinstance(problem.loss, PiecewiseLinear)
    kinks, lower, upper = problem.loss.pieces(rows.y)
    return Kinked(rows.columns, kinks - rows.offset, lower * rows.weights, upper * rows.weights, np.zeros(problem.size))


def null_fit(rows: Kinked, *, intercept: bool) -> tuple[Floats, float]:
    """The intercept-only model, and its objective, which is above 0 even where the intercept explains everything."""
    b = np.zeros(len(rows.columns))
    if intercept:
        # The best constant is the kink at which the objective's slope changes sign.
        b[0] = WeightedValues(rows.kinks, rows.upper - rows.lower).at(rows.upper.sum())
    return b, max(rows.value(b), EPSILON * abs(b[0]), TINY)


class _KinkedFit:
    """At one lambda. It solves for the coefficients of `basis`, and an L1 term is one more row with a kink at 0."""

    def __init__(
        self, basis: Floats, penalty: Penalty, null_objective: float, options: Options, progress: Tick
    ) -> None:
        self._progress = progress
        self._basis = basis
        self._penalty = penalty
        self._null_objective = null_objective
        self._options = options
        self._goal = min(_MARGIN * options.tolerance_for(exact=True), _LOOSEST) * null_objective
        self.iterations = 0
        self.history: list[Step] = []

    def solve(self, rows: Kinked, guess: Floats | None, null: Floats) -> tuple[Floats, Floats]:
        """The coefficients, and each row's slope."""
        n_rows = len(rows.kinks)
        size = self._basis.shape[1]
        n_near = int(max(_FEW_ROWS, 2 * (n_rows * np.sqrt(size)) ** (2 / 3), 10 * size))
        if 3 * n_near > n_rows:
            return self._minimise(rows, null if guess is None else guess)
        if guess is None:
            sample = _take(rows, np.random.default_rng(0).random(n_rows) < n_near / n_rows)
            sample = sample._replace(lower=sample.lower * n_rows / n_near, upper=sample.upper * n_rows / n_near)
            guess = self._minimise(sample, null, rough=True)[0]
        residuals = rows.residuals(guess)
        # A row far from the centre moves further for the same error in the coefficients.
        distance = np.abs(residuals) / (np.sqrt(np.einsum("pn,pn->n", rows.columns, rows.columns)) + EPSILON)
        slopes = np.where(residuals > 0, rows.upper, rows.lower)
        near = np.zeros(n_rows, bool)
        while 2 * n_near < n_rows:
            near |= distance <= np.partition(distance, n_near)[n_near]
            for _ in range(4):
                b, found = self._minimise(_with_merged(rows, near, slopes), guess)
                crossed = ~near & (np.where(residuals > 0, 1, -1) * rows.residuals(b) < 0)
                # The last row is the merged one, which counts in full at a slope of 1.
                if not crossed.any() and found[-1] > 1 - 1e-6:
                    slopes[near] = found[:-1]
                    return b, slopes
                if not 0 < crossed.sum() <= n_near / 2:
                    break
                near |= crossed
            n_near *= 2
        return self._minimise(rows, guess)

    def _minimise(self, rows: Kinked, guess: Floats, rough: bool = False) -> tuple[Floats, Floats]:
        basis = self._basis
        l1, l2 = self._penalty.l1, self._penalty.l2
        lassoed = np.flatnonzero((l1 > 0) & basis.any(axis=1))
        problem = Kinked(
            np.concatenate([basis.T @ rows.columns, basis[lassoed].T], axis=1),
            np.concatenate([rows.kinks, np.zeros(len(lassoed))]),
            np.concatenate([rows.lower, -l1[lassoed]]),
            np.concatenate([rows.upper, l1[lassoed]]),
            l2 @ basis**2,
        )

        def on_step(b: Floats, gap: float) -> None:
            if not rough:
                done = np.log(max(gap / self._null_objective, _LOOSEST)) / np.log(_LOOSEST)
                self._progress(min(max(float(done), 0), 1))
            if self._options.final:
                self.history.append(Step(problem.value(b), gap))

        self.history = []
        start = guess @ basis if l1.any() or l2.any() else np.linalg.lstsq(basis, guess)[0]
        goal = 1e9 * self._goal if rough else self._goal
        limit = self._options.max_iterations or MAX_ITERATIONS
        found, iterations = minimise_kinked(problem, start, goal, limit, on_step, every_step=self._options.final)
        self.iterations += iterations
        n_rows = len(rows.kinks)
        b = basis @ found.b
        b[lassoed[found.at_kink[n_rows:]]] = 0
        return b, found.slopes[:n_rows]


def _take(rows: Kinked, chosen: Bools) -> Kinked:
    return Kinked(rows.columns.compress(chosen, 1), rows.kinks[chosen], rows.lower[chosen], rows.upper[chosen], rows.l2)


def _with_merged(rows: Kinked, near: Bools, slopes: Floats) -> Kinked:
    """The near rows, then max(0, sum of slope × residual) for the rest: a lower bound, exact at the guess."""
    kept = _take(rows, near)
    far = np.where(near, 0, slopes)
    return Kinked(
        np.column_stack([kept.columns, rows.columns @ far]),
        np.append(kept.kinks, rows.kinks @ far),
        np.append(kept.lower, 0),
        np.append(kept.upper, 1),
        rows.l2,
    )


def _duality_gap(rows: Kinked, penalty: Penalty, b: Floats, slopes: Floats, null_objective: float) -> float:
    """From all the rows. Slopes that break the dual's equations add their violation times the null objective."""
    residuals = rows.residuals(b)
    negative_gradient = rows.columns @ slopes - penalty.l2 * b
    feasible = np.clip(negative_gradient, -penalty.l1, penalty.l1)
    gap = (rows.losses(residuals) - slopes * residuals).sum()
    gap += penalty.l1 @ np.abs(b) - feasible @ b
    gap += np.abs(negative_gradient - feasible).max() * null_objective
    rounding = 8 * EPSILON * ((rows.upper - rows.lower) @ np.abs(rows.kinks) + np.abs(b).sum())
    return float(gap) if gap > rounding else 0.0
