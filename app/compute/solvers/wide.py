"""One fold with many more columns than rows, by way of narrow subproblems. No Gram matrix of all columns is formed."""

from dataclasses import replace

import numpy as np

from app.compute.arrays import TINY, Bools, Floats, Ints
from app.compute.losses import Loss
from app.compute.problem import FoldRows, Problem
from app.compute.solution import Options, Path, Solver

_BATCH = 12
"""Lambdas that share a working set, and so one Gram matrix and one check."""
_LEAST_ADDED = 50
_NEAR = 0.7
"""A column whose gradient is less than this share of its l1 will not enter soon."""
# An eigenvalue of the rows' products this small beside the largest is rounding error.
_NULL = 1e-13


def by_working_set(narrow: Solver, problem: Problem, lambdas: Floats, options: Options) -> Path:
    """With an L1 term few columns matter. The set grows until no other column has a |gradient| above its l1."""
    unit_l1 = problem.penalty(0).l1
    unpenalised = problem.scalings[0].free & (unit_l1 == 0)
    unpenalised[0] = True
    cold = replace(options, final=False, start=None)
    null, gradients = _fit_on(np.flatnonzero(unpenalised), narrow, problem, lambdas[:1], cold)
    b = np.zeros(gradients.shape[1:])
    b[:, unpenalised] = null.coefficients[0, 0]
    if options.start is not None:
        b = options.start[0]
    chosen = unpenalised | b.any(axis=0)
    of_failed_fits: Floats = np.empty((0, problem.size))
    path = Path.blank("working_set", problem, lambdas)
    duals = []
    done = 0
    while done < len(lambdas):
        batch = lambdas[done : done + _BATCH]
        # Fits that did not stand show best which columns will enter. Without any, the last fit has to.
        expected = of_failed_fits if len(of_failed_fits) else _pressures(gradients[-1:], unit_l1, batch)
        chosen |= _likeliest(np.where(chosen, 0, expected.max(axis=0)), most=max(_LEAST_ADDED, chosen.sum() // 2))
        warm = replace(options.for_share(done / len(lambdas), 0), start=b[None])
        narrowed, gradients = _fit_on(np.flatnonzero(chosen), narrow, problem, batch, warm)
        path.put(np.s_[:, done : done + _BATCH], narrowed)
        pressures = _pressures(gradients, unit_l1, batch)
        violated = (pressures > 1 + 1e-12) & ~chosen
        # The fits before the first violation stand. The others are made again.
        n_valid = min(np.flatnonzero(violated.any(axis=1)).tolist(), default=len(batch))
        if n_valid:
            path.coefficients[0][done : done + n_valid, :, chosen] = narrowed.coefficients[0, :n_valid]
            if options.keep_duals and narrowed.duals is not None:
                duals.append(narrowed.duals[:, :n_valid])
            done += n_valid
            b = path.coefficients[0, done - 1]
            chosen[chosen] = narrowed.coefficients[0, n_valid - 1 :].any(axis=(0, 1)) | unpenalised[chosen]
        of_failed_fits = pressures[n_valid:]
    path.duals = np.concatenate(duals, axis=1) if duals else None
    return path


def in_row_space(narrow: Solver, problem: Problem, lambdas: Floats, options: Options) -> Path:
    """Without an L1 term the solution lies in the span of the rows, so their principal components are fitted."""
    rows = problem.rows(0)
    free = problem.scalings[0].free
    weights = problem.penalty(0).l2 if lambdas.any() else np.append(0.0, np.ones(problem.size - 1))
    penalised = free & (weights > 0)
    unpenalised = np.union1d([0], np.flatnonzero(free & ~penalised))
    units = np.where(penalised, weights, np.inf) ** -0.5
    roots = np.sqrt(rows.weights)
    scaled = rows.columns * units[:, None] * roots
    values, vectors = np.linalg.eigh(scaled.T @ scaled)
    kept = values > _NULL * values[-1]
    values, vectors = values[kept], vectors[:, kept]

    # Each new column has a mean square of 1, and a penalty that grows as its direction's variance shrinks.
    columns = np.vstack([rows.columns[unpenalised], vectors.T / roots])
    first = len(unpenalised)
    reduced = problem.subproblem(replace(rows, columns=columns), factors=np.append(np.zeros(first), 1 / values))
    tolerance = options.tolerance_for(exact=True)
    path = narrow(reduced, lambdas, replace(options, start=None, tolerance=tolerance / 10))
    b = (path.coefficients[..., first:] / values) @ vectors.T @ scaled.T * units
    b[..., unpenalised] = path.coefficients[..., :first]
    return replace(path, solver="row_space", coefficients=b, original=None, converged=path.optimality <= tolerance)


def _fit_on(chosen: Ints, narrow: Solver, problem: Problem, lambdas: Floats, options: Options) -> tuple[Path, Floats]:
    """The fit of the `chosen` columns alone, and the loss's gradients there for all columns, (L, K, P)."""
    rows = problem.rows(0, chosen)
    scale = None if problem.standardize else problem.scalings[0].scale[chosen]
    start = None if options.start is None else options.start[..., chosen]
    narrowed = problem.subproblem(rows, problem.folds[0].factors[chosen], scale)
    path = narrow(narrowed, lambdas, replace(options, start=start, keep_duals=True))
    gradients = problem.column_sums(0, rows, _derivatives(problem.loss, rows, path).reshape(-1, len(rows.y)))
    return path, gradients.reshape(len(lambdas), -1, problem.size)


def _derivatives(loss: Loss, rows: FoldRows, path: Path) -> Floats:
    """Of each row's weighted loss. At a kink, the subgradient that the solver certified."""
    if path.duals is not None:
        return -path.duals[0]
    if path.estimate is not None:
        loss = loss.with_estimate(path.estimate[0, :, None, None])
    b = path.coefficients[0]
    scores = (b.reshape(-1, b.shape[-1]) @ rows.columns).reshape(*b.shape[:2], -1)
    return loss.gradient(rows.y, scores + rows.offset) * rows.weights


@np.errstate(over="ignore")
def _pressures(gradients: Floats, unit_l1: Floats, lambdas: Floats) -> Floats:
    """(L, P): each column's |gradient| over its l1. Above 1, a coefficient of 0 is not optimal."""
    enters_at = np.abs(gradients).max(axis=1) / np.where(unit_l1 == 0, np.inf, unit_l1)
    return enters_at / np.maximum(lambdas[:, :1], TINY)


def _likeliest(pressure: Floats, most: int) -> Bools:
    """The `most` columns that come nearest to entering, with any that tie."""
    cutoff = np.partition(pressure, -most)[-most] if most < len(pressure) else 0
    return (pressure >= cutoff) & (pressure > _NEAR)
