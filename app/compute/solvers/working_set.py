"""One fold with many more columns than rows. No matrix of all pairs of columns is formed.

With an L1 term few columns matter, so narrow problems are solved on a growing working set until no other column
violates its optimality condition. Without one, the solution lies in the span of the rows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.losses import Huber, Loss
from app.compute.penalties import Penalty
from app.compute.problem import FoldRows, Problem
from app.compute.solution import Options, Path

Solver = Callable[[Problem, Floats, Options], Path]

_STRETCH = 10
"""Strengths that share a working set, and so one Gram matrix and one check."""
_LEAST_ADDED = 50
# An eigenvalue of the rows' products this small beside the largest is rounding error.
_NULL = 1e-13


def by_working_set(narrow: Solver, problem: Problem, strengths: Floats, options: Options) -> Path:
    unit = problem.unit_penalty().select(0)
    spared = problem.scalings[0].free & (unit.l1[0] == 0)
    spared[0] = True
    cold = replace(options, final=False, start=None)
    null, (gradient,) = _fit_on(np.flatnonzero(spared), narrow, problem, strengths[:1], cold)
    coefficients = np.zeros((len(strengths), *gradient.shape))
    b = np.zeros(gradient.shape)
    b[:, spared] = null.coefficients[0, 0]
    if options.start is not None:
        b = options.start[0]
    parts: list[Path] = []
    done, chosen = 0, spared | b.any(axis=0)
    while done < len(strengths):
        stretch = strengths[done : done + _STRETCH]
        chosen |= _likeliest(gradient, unit, stretch[-1], chosen, max(_LEAST_ADDED, chosen.sum() // 2))
        warm = replace(options.for_share(done / len(strengths), 0), start=b[None])
        path, gradients = _fit_on(np.flatnonzero(chosen), narrow, problem, stretch, warm)
        missed = (np.abs(gradients).max(axis=1) > np.outer(stretch[:, 0] * (1 + 1e-12), unit.l1)) & ~chosen
        sound = int(np.append(missed.any(axis=1), True).argmax())
        if sound:
            coefficients[done : done + sound, :, chosen] = path.coefficients[0, :sound]
            parts.append(replace(path, coefficients=path.coefficients[..., :0], original=None).at(slice(sound)))
            done, b = done + sound, coefficients[done + sound - 1]
            chosen[chosen] = path.coefficients[0, sound - 1 :].any(axis=(0, 1)) | spared[chosen]
        gradient = gradients[min(sound, len(stretch) - 1)]
        if sound < len(stretch):
            chosen |= _likeliest(gradient, unit, stretch[sound], chosen | ~missed[sound], problem.n_rows)
    path = replace(Path.of_strengths(parts), solver="working_set", coefficients=coefficients[None])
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


def _fit_on(chosen: Ints, narrow: Solver, problem: Problem, strengths: Floats, options: Options) -> tuple[Path, Floats]:
    """The fit of the `chosen` columns alone, and the loss's gradients there for all columns, (L, K, P)."""
    rows = problem.rows(0, chosen)
    scale = np.ones(len(chosen)) if problem.standardize else problem.scalings[0].scale[chosen]
    start = None if options.start is None else options.start[..., chosen]
    narrowed = problem.of_rows(rows, problem.folds[0].factors[chosen], scale)
    path = narrow(narrowed, strengths, replace(options, start=start, keep_duals=True))
    gradients = problem.column_sums(0, rows, _slopes(problem.loss, rows, path).reshape(-1, len(rows.y)))
    return path, gradients.reshape(len(strengths), -1, problem.size)


def _slopes(loss: Loss, rows: FoldRows, path: Path) -> Floats:
    """Each row's weighted slope. Where the loss has a kink, the subgradient that the solver certified."""
    if path.duals is not None:
        return -path.duals[0]
    loss = loss if path.delta is None else Huber(path.delta[0, :, None, None])
    b = path.coefficients[0]
    scores = (b.reshape(-1, b.shape[-1]) @ rows.columns).reshape(*b.shape[:2], -1)
    return loss.gradient(rows.y, scores + rows.offset) * rows.weights


def _likeliest(gradient: Floats, unit: Penalty, strength: Floats, taken: Bools, most: int) -> Bools:
    """Up to `most` other columns, of those that come near to entering at this strength."""
    pull = np.where(taken, 0, np.abs(gradient).max(axis=0) / np.where(taken | (unit.l1[0] == 0), np.inf, unit.l1[0]))
    cutoff = np.partition(pull, -most - 1)[-most - 1] if most < len(pull) else 0
    return (pull >= cutoff) & (pull > 0.7 * strength[0])
