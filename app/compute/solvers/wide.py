"""One fold with many more columns than rows. No matrix of all pairs of columns is formed.

With an L1 term few columns matter, so narrow problems are solved on a growing working set until no other column
violates its optimality condition. Without one, the solution lies in the span of the rows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.losses import Huber
from app.compute.penalties import Penalty
from app.compute.problem import Problem, Rows
from app.compute.products import UNPACKED_PRODUCT
from app.compute.solution import Options, Path

Solver = Callable[[Problem, Floats, Options], Path]

_STRETCH = 10
"""Strengths that share a working set, and so one Gram matrix and one check."""
_LEAST_ADDED = 50
# An eigenvalue of the rows' products this small beside the largest is rounding error.
_NULL = 1e-13


def by_working_set(narrow: Solver, problem: Problem, strengths: Floats, options: Options) -> Path:
    rows, unit = problem.rows(0), problem.unit_penalty().select(0)
    spared = problem.scalings[0].free & (unit.l1[0] == 0)
    spared[0] = True
    fit = _Narrowed(narrow, problem, rows)
    null = fit.on(np.flatnonzero(spared), strengths[:1], replace(options, final=False, start=None))
    b, gradient = null.coefficients[0, 0], loss_gradients(problem, rows, null)[0]
    if options.start is not None:
        b = options.start[0]
    parts: list[Path] = []
    done, chosen = 0, spared | b.any(axis=0)
    while done < len(strengths):
        stretch = strengths[done : done + _STRETCH]
        chosen |= _likeliest(gradient, unit, stretch[-1], chosen, max(_LEAST_ADDED, chosen.sum() // 2))
        path = fit.on(
            np.flatnonzero(chosen), stretch, replace(options.for_share(done / len(strengths), 0), start=b[None])
        )
        gradients = loss_gradients(problem, rows, path)
        missed = (np.abs(gradients).max(axis=1) > np.outer(stretch[:, 0] * (1 + 1e-12), unit.l1)) & ~chosen
        sound = int(np.append(missed.any(axis=1), True).argmax())
        if sound:
            parts.append(path.at(slice(sound)))
            done, b = done + sound, path.coefficients[0, sound - 1]
            chosen = spared | path.coefficients[0, sound - 1 :].any(axis=(0, 1))
        gradient = gradients[min(sound, len(stretch) - 1)]
        if sound < len(stretch):
            chosen |= _likeliest(gradient, unit, stretch[sound], chosen | ~missed[sound], len(rows.y))
    path = replace(Path.of_strengths(parts), solver="working_set")
    return path if options.keep_duals else replace(path, duals=None)


def in_row_space(narrow: Solver, problem: Problem, strengths: Floats, options: Options) -> Path:
    rows, scaling = problem.rows(0), problem.scalings[0]
    weights = problem.penalty_weights(0, 0, 1)[1] if strengths.any() else np.append(0.0, np.ones(problem.size - 1))
    shrunk = scaling.free & (weights > 0)
    spared = np.union1d([0], np.flatnonzero(scaling.free & ~shrunk)).astype(int)
    units, roots = np.where(shrunk, weights, np.inf) ** -0.5, np.sqrt(rows.weights)
    scaled = rows.columns * units[:, None] * roots
    values, vectors = np.linalg.eigh(scaled.T @ scaled)
    kept = values > _NULL * values[-1]
    values, vectors = values[kept], vectors[:, kept]

    # Each new column has a mean square of 1, and a penalty that grows as its direction's variance shrinks.
    columns = np.vstack([rows.columns[spared], vectors.T / roots])
    reduced = problem.of_rows(replace(rows, columns=columns), np.append(np.zeros(len(spared)), 1 / values))
    path = narrow(reduced, strengths, replace(options, start=None, tolerance=options.tolerance_for(exact=True) / 10))
    b = (path.coefficients[..., len(spared) :] / values) @ vectors.T @ scaled.T * units
    b[..., spared] = path.coefficients[..., : len(spared)]
    path = replace(path, solver="row_space", coefficients=b, original=None)
    path.converged = path.optimality <= options.tolerance_for(exact=True)
    return path


def loss_gradients(problem: Problem, rows: Rows, path: Path) -> Floats:
    """(L, K, P), for one fold. Where the loss has a kink, the subgradient that the solver certified."""
    b = path.coefficients[0]
    if path.duals is not None:
        return -(path.duals[0] @ rows.columns.T)[:, None]
    loss = problem.loss if path.delta is None else Huber(path.delta[0, :, None, None])
    used = np.flatnonzero(b.any(axis=(0, 1)))
    slopes = loss.gradient(rows.y, b[..., used] @ rows.columns[used] + rows.offset) * rows.weights
    by_row, result = np.ascontiguousarray(slopes.reshape(-1, len(rows.y)).T), np.empty((problem.size, b[..., 0].size))
    # BLAS does a small product without first repacking it, which halves the time.
    step = max(UNPACKED_PRODUCT // by_row.size, 64)
    for start in range(0, problem.size, step):
        np.dot(rows.columns[start : start + step], by_row, out=result[start : start + step])
    return np.ascontiguousarray(result.T).reshape(b.shape)


def _likeliest(gradient: Floats, unit: Penalty, strength: Floats, taken: Bools, most: int) -> Bools:
    """Up to `most` other columns, of those that come near to entering at this strength."""
    pull = np.where(taken, 0, np.abs(gradient).max(axis=0) / np.where(taken | (unit.l1[0] == 0), np.inf, unit.l1[0]))
    cutoff = np.partition(pull, -most - 1)[-most - 1] if most < len(pull) else 0
    return (pull >= cutoff) & (pull > 0.7 * strength[0])


class _Narrowed:
    def __init__(self, solver: Solver, problem: Problem, rows: Rows) -> None:
        self._solver, self._problem, self._rows = solver, problem, rows

    def on(self, chosen: Ints, strengths: Floats, options: Options) -> Path:
        """The fit of the `chosen` columns alone, with coefficients for all."""
        problem, rows = self._problem, replace(self._rows, columns=self._rows.columns[chosen])
        scale = np.ones(len(chosen)) if problem.standardize else problem.scalings[0].scale[chosen]
        narrow = problem.of_rows(rows, problem.folds[0].factors[chosen], scale)
        start = None if options.start is None else options.start[..., chosen]
        path = self._solver(narrow, strengths, replace(options, start=start, keep_duals=True))
        b = np.zeros((*path.coefficients.shape[:-1], problem.size))
        b[..., chosen] = path.coefficients
        return replace(path, coefficients=b, original=None)
