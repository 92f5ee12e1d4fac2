"""Minimises  weighted mean of (y - z)² / 2 + sum(l1 |b|) + sum(l2 b²) / 2  for every fold, from its moments alone.

Only an unpenalised fit that would lose digits this way reads the rows again.
"""

from dataclasses import replace

import numpy as np

from app.compute.arrays import EPSILON, Bools, Floats, Ints
from app.compute.collinearity import Dependence, dependence
from app.compute.design.moments import Moments
from app.compute.penalties import Penalty
from app.compute.problem import Problem
from app.compute.solution import Options, Path, Step
from app.compute.solvers.least_squares import refinement
from app.compute.solvers.quadratic import minimise_along_path

# The quadratic solver's last digits come almost free, so it aims this far below the tolerance.
_MARGIN = 1e-3
# From this many ridge lambdas, one eigendecomposition beats a Cholesky factor for each.
_SPECTRAL_PATH = 4
# An l1 this far below the gradient is lost in rounding, so more halvings would gain nothing.
_LONGEST_FALL = 2.0**50
# A final fit on this many numbers, or fewer, is always refined.
_SMALL = 200_000
_FINAL_ERROR = 1e-12
_FOLD_ERROR = 1e-9


def solve(problem: Problem, lambdas: Floats, options: Options) -> Path:
    lambdas = np.asarray(lambdas, float)
    path = Path.blank("least_squares", problem, lambdas)
    unpenalised = np.zeros(path.objective.shape, bool)
    to_refine = {}
    for fold in range(len(problem.folds)):
        penalty = problem.penalty(fold).along(lambdas)
        unpenalised[fold] = ~(penalty.l1 + penalty.l2).any(axis=(1, 2))
        if inexact := _solve_fold(problem, fold, penalty, unpenalised[fold], options, path):
            to_refine[fold] = inexact
        options.progress((fold + 1) / len(problem.folds))
    if to_refine:
        _refine(problem, to_refine, unpenalised, path)
    path.converged = path.optimality <= options.tolerance_for(exact=True)
    if options.final:
        path.history = [replace(path.history[-1], objective=float(path.objective[-1, -1]))]
    return path


def _solve_fold(
    problem: Problem, fold: int, penalty: Penalty, unpenalised: Bools, options: Options, path: Path
) -> refinement.Refined | None:
    """Fills in one fold of `path`. Returns its unpenalised fit if that needs refining."""
    moments = problem.moments(fold)
    if not problem.intercept:
        moments = _unshifted(moments, problem.design.y_shift)
    null_model = np.eye(1, problem.size)[0] * moments.x[0] * moments.t
    null_gradient = float(np.abs(moments.xt - moments.xx @ null_model).max())

    b = path.coefficients[fold]
    rounds = path.iterations[fold]
    rounding: Floats = np.zeros(problem.size)
    if unpenalised.any():
        found = dependence(problem, fold, moments)
        b[unpenalised] = found.root @ (moments.xt @ found.root)
        rounds[unpenalised] = 1
        rounding = found.rounding
    if not unpenalised.all():
        tolerance = _MARGIN * options.tolerance_for(exact=True) * null_gradient
        start = null_model if options.start is None else np.append(null_model[0], options.start[fold, 0, 1:])
        along = _by_halves if problem.size > problem.n_rows / 2 else _penalised
        b[~unpenalised, 0], rounds[~unpenalised] = along(moments, penalty.select(~unpenalised), start, tolerance)

    mean_square = np.maximum(moments.tt + np.vecdot(b, b @ moments.xx - 2 * moments.xt), 0)
    violation = _violation(moments, penalty, b, rounding * np.sqrt(mean_square[..., None]))
    path.objective[fold] = mean_square[:, 0] / 2 + penalty.value(b)
    path.optimality[fold] = violation / max(null_gradient, EPSILON * np.sqrt(moments.tt), np.finfo(float).tiny)
    if options.final:
        subgradient = penalty.select(-1).subgradient(b[-1], b[-1] @ moments.xx - moments.xt)
        path.history = [Step(0, float(np.linalg.norm(subgradient)))]

    first = unpenalised.argmax()  # All the unpenalised fits are the same.
    inexact = unpenalised.any() and _is_inexact(
        problem, fold, moments, found, b[first, 0], mean_square[first, 0], options
    )
    if problem.intercept:
        b[..., 0] += problem.design.y_shift
    if not inexact:
        return None
    return refinement.Refined(found, (problem.scalings[fold].to_original(b[first, 0]), np.zeros(problem.size)))


def _unshifted(moments: Moments, shift: float) -> Moments:
    """With no intercept to absorb the target's shift, it goes back into the target."""
    tt = max(moments.tt + shift * (2 * moments.t + shift), 0)
    return replace(moments, xt=moments.xt + shift * moments.x, tt=tt, t=moments.t + shift)


def _penalised(moments: Moments, penalty: Penalty, start: Floats, tolerance: float) -> tuple[Floats, Ints]:
    l1, l2 = penalty.l1[:, 0], penalty.l2[:, 0]
    if l1.any() or len(l2) < _SPECTRAL_PATH:
        b, rounds = minimise_along_path(moments.xx, moments.xt, l1, l2, start, tolerance)
        return b, np.maximum(rounds, 1)
    b = _ridge_path(moments, l2)
    rounds = np.ones(len(l2), int)
    # Unstandardised columns of very different sizes blur the small eigenvalues.
    blurred = _violation(moments, penalty, b[:, None], 0) > tolerance
    if blurred.any():
        b[blurred], rounds[blurred] = minimise_along_path(
            moments.xx, moments.xt, l1[blurred], l2[blurred], start, tolerance
        )
    return b, rounds


def _by_halves(moments: Moments, penalty: Penalty, start: Floats, tolerance: float) -> tuple[Floats, Ints]:
    """As `_penalised`, with fits in between wherever l1 would fall by more than half.

    A longer fall lets in more columns than there are rows, and the descent then crawls.
    """
    pattern = penalty.l1.max(axis=(0, 1))
    if not pattern.any():
        return _penalised(moments, penalty, start, tolerance)
    levels = penalty.l1.max(axis=(1, 2)) / pattern.max()
    lassoed = pattern > 0
    at_start = (np.abs(moments.xt - moments.xx @ start)[lassoed] / pattern[lassoed]).max()
    falls = np.append(at_start, levels[:-1]) / np.where(levels > 0, levels, np.inf)
    counts = np.ceil(np.log2(np.clip(falls, 2, _LONGEST_FALL))).astype(int)
    ends = np.cumsum(counts) - 1
    points = np.repeat(np.arange(len(levels)), counts)
    multiples = 2.0 ** (ends[points] - np.arange(len(points)))
    halving = Penalty(penalty.l1[points] * multiples[:, None, None], penalty.l2[points])
    b, rounds = _penalised(moments, halving, start, tolerance)
    return b[ends], np.bincount(points, rounds).astype(int)


def _ridge_path(moments: Moments, l2: Floats) -> Floats:
    """The rows of `l2` are multiples of one another, so one eigendecomposition serves them all.

    With 400 columns, that takes a sixth of the time of a factor for each lambda.
    """
    free = moments.xx.diagonal() > 0
    pattern = l2[0]
    unpenalised = np.flatnonzero(free & (pattern == 0))
    penalised = np.flatnonzero(free & (pattern > 0))
    # Unpenalised columns are eliminated first, which leaves the Schur complement.
    system = np.column_stack([moments.xx[:, penalised], moments.xt])
    eliminated = np.linalg.lstsq(moments.xx[np.ix_(unpenalised, unpenalised)], system[unpenalised], rcond=1e-13)[0]
    reduced = system[penalised] - system[unpenalised, :-1].T @ eliminated

    units = 1 / np.sqrt(pattern[penalised])
    values, vectors = np.linalg.eigh(reduced[:, :-1] * np.outer(units, units))
    vectors *= units[:, None]
    multiples = l2.max(axis=1, keepdims=True) / pattern.max()
    b = np.zeros(l2.shape)
    b[:, penalised] = (reduced[:, -1] @ vectors / (np.maximum(values, 0) + multiples)) @ vectors.T
    b[:, unpenalised] = eliminated[:, -1] - b[:, penalised] @ eliminated[:, :-1].T
    return b


def _violation(moments: Moments, penalty: Penalty, b: Floats, data_rounding: Floats | float) -> Floats:
    """For (L, 1, P) coefficients, the largest violation of an optimality condition that rounding cannot explain."""
    violation = np.abs(penalty.subgradient(b, (b[:, 0] @ moments.xx - moments.xt)[:, None]))
    terms = moments.magnitude * (np.abs(b) @ moments.magnitude + np.sqrt(moments.tt))[..., None]
    return np.where(violation <= 16 * EPSILON * terms + data_rounding, 0, violation).max(axis=(1, 2))


def _is_inexact(
    problem: Problem, fold: int, moments: Moments, found: Dependence, b: Floats, mean_square: float, options: Options
) -> bool:
    """Whether rounding in the moments shows: in a fold's predictions, or in a final fit's coefficients."""
    scaling = problem.scalings[fold]
    terms = float(np.linalg.norm(moments.magnitude * b)) + np.sqrt(moments.tt)
    score_error = EPSILON * terms * np.linalg.norm(moments.magnitude[:, None] * found.root)
    if not options.final:
        return score_error > _FOLD_ERROR * np.sqrt(mean_square)
    if problem.n_rows * problem.size <= _SMALL or EPSILON * terms**2 > _FOLD_ERROR * mean_square:
        return True
    # A coefficient near 0 is judged beside the size of one that matters, or noise columns would always fail.
    original = scaling.to_original(b)
    if problem.intercept:
        original[0] += problem.design.y_shift
    sizes = np.maximum(np.abs(original), np.sqrt(max(moments.tt - moments.t**2, 0)) / scaling.scale)
    sensitivity = scaling.to_original((moments.magnitude[:, None] * found.root) @ found.root.T)
    return bool((EPSILON * terms * np.linalg.norm(sensitivity, axis=0) > _FINAL_ERROR * sizes).any())


def _refine(problem: Problem, fits: dict[int, refinement.Refined], unpenalised: Bools, path: Path) -> None:
    scalings = problem.scalings
    path.original = np.array([scaling.to_original(b) for scaling, b in zip(scalings, path.coefficients, strict=True)])
    refinement.refine(problem, fits)
    for fold, fit in fits.items():
        place = fold, unpenalised[fold]
        path.original[place] = fit.original[0]
        path.coefficients[place] = scalings[fold].to_standardised(fit.original[0])
        path.objective[place] = fit.mean_square / 2
        path.iterations[place] = 1 + fit.passes
