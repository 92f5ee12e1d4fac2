"""The lambdas to tune over, from the largest down."""

import numpy as np

from app.compute.arrays import TINY, Bools, Floats
from app.compute.design import products
from app.compute.design.matrix import DesignBlock
from app.compute.design.moments import cell_sums
from app.compute.design.pieces import pieces, weights_of
from app.compute.problem import Problem
from app.compute.solution import Options
from app.compute.solvers.choice import uses_moments
from app.compute.solvers.smooth.objective import Objective
from app.compute.solvers.smooth.parameter_search import ParameterSearch
from app.compute.solvers.smooth.passes import HessianPlan
from app.compute.solvers.solve import solve

_RIDGE_TOP = 1000
"""Times the Hessian's largest eigenvalue."""
_RIDGE_BOTTOM, _RIDGE_BOTTOM_FOR_CLASSES = 1e-7, 1e-4
"""Times its smallest: no direction shrinks by more than this share. Classes may be separated, and need some."""
# Among eigenvalues of a correlation matrix: below the first they count as 0, and the path stops at the second.
_NULL = 1e-12
_LOWEST = 1e-7
_MAX_EIGEN_COLUMNS = 1200
_POWER_STEPS = 12
_HUGE_LAMBDA = 1e100


def lambda_path(problem: Problem, fold: int, l1_ratio: float, n: int, min_ratio: float | None) -> Floats:
    """n values, evenly spaced in their logarithm, for the rows that `fold` trains on."""
    problem = problem.select([fold])
    problems = [problem]
    if problem.loss.link == "one_vs_rest":
        problems = [problem.against_rest(index) for index in range(problem.loss.outputs)]
    if l1_ratio > 0:
        # Slightly above the exact value, where rounding could let a coefficient in.
        top = (1 + 1e-9) * max(map(_lasso_top, problems)) / l1_ratio or 1.0
        wide = problem.size - 1 > problem.design.cell_rows[problem.folds[0].train].sum()
        bottom = top * (1e-2 if wide else 1e-4)
    else:
        smallest, largest = np.transpose([_eigenvalue_range(each) for each in problems])
        top = _RIDGE_TOP * largest.max()
        may_separate = problem.loss.link == "logit" or problem.loss.classifies
        bottom = smallest.min() * (_RIDGE_BOTTOM_FOR_CLASSES if may_separate else _RIDGE_BOTTOM)
    return np.geomspace(top, bottom if min_ratio is None else top * min_ratio, n)


def _lasso_top(problem: Problem) -> float:
    """The least lambda at which every penalised coefficient is 0."""
    weights = problem.penalty(0).l1
    if not weights.any():
        return 0.0
    gradient = np.abs(_null_gradient(problem)).max(axis=0)
    return float((gradient[weights > 0] / weights[weights > 0]).max())


def _null_gradient(problem: Problem) -> Floats:
    """(K, P), at the fit of the intercept and of any other unpenalised columns."""
    options = Options(tolerance=1e-12, keep_duals=True)
    path = solve(problem, np.array([[_HUGE_LAMBDA, 0]]), options)
    b = path.coefficients[:, 0]
    if path.duals is not None:
        return problem.column_sums(0, problem.rows(0, chosen=np.array([0])), path.duals[0])
    if uses_moments(problem.loss, problem.n_rows, problem.size):
        moments = problem.moments(0)
        return b[0] @ moments.xx - problem.design.y_shift * moments.x - moments.xt
    if path.estimate is not None:
        problem = problem.with_loss(problem.loss.with_estimate(path.estimate[0, 0]))
    objective = Objective(problem)
    return objective.evaluate(objective.folds, b).gradient[0]


def _eigenvalue_range(problem: Problem) -> tuple[float, float]:
    """Of the intercept-only Hessian, in units of the penalty: a bound below those that are not 0, and the largest."""
    weights = problem.penalty(0).l2
    penalised = (weights > 0) & problem.scalings[0].free
    if not penalised.any():
        return 1.0, 1.0
    curvature = _null_curvature(problem)
    units = weights[penalised] ** -0.5
    if problem.size > _MAX_EIGEN_COLUMNS:
        least = 1e-2  # A guess.
        largest = _largest_by_iteration(problem, penalised, units)
    else:
        gram = problem.moments(0).xx[np.ix_(penalised, penalised)]
        values = np.linalg.eigvalsh(gram)
        least = max(values[values >= _NULL * values[-1]][0], _LOWEST)
        largest = np.linalg.eigvalsh(gram * np.outer(units, units))[-1]
    return curvature * least * units.min() ** 2, curvature * largest


def _null_curvature(problem: Problem) -> float:
    """The loss's mean second derivative at the intercept-only model. A kink is spread over a typical residual."""
    if problem.loss.least_squares:
        return 1.0
    objective = Objective(problem).intercept_only()
    b = objective.at_mean()
    if problem.loss.estimated_parameter:
        ParameterSearch(objective, b)  # Gives the objective's loss a value for it.
    iterate = objective.evaluate(objective.folds, b)
    spread = float(iterate.mean_square[0] / max(2 * iterate.value[0], TINY)) or 1.0
    if problem.loss.robust or not problem.loss.smooth:
        return spread
    plan = HessianPlan(coupled=False, shared=False, sampled=1)
    return float(objective.hessians(objective.folds, b, np.ones(1), plan).max()) or spread


def _largest_by_iteration(problem: Problem, penalised: Bools, units: Floats) -> float:
    """By the power method, which needs no matrix of all pairs of columns."""
    to_base = problem.scalings[0].to_base[:, penalised]
    train = problem.folds[0].train
    weight = train @ cell_sums(problem.design, gram=False).weight
    vector = np.random.default_rng(0).random(len(units))
    for _ in range(_POWER_STEPS):
        base = to_base @ (units * vector / np.linalg.norm(vector))
        vector = units * (to_base.T @ problem.design.blocks.total(_gram_times, train, base)) / weight
    return float(np.linalg.norm(vector))


def _gram_times(block: DesignBlock, train: Bools, base: Floats) -> Floats:
    result = np.zeros(block.width)
    for piece in pieces(block, train):
        result += products.column_sums(piece, products.scores(piece, base[None]) * weights_of(piece))[0]
    return result
