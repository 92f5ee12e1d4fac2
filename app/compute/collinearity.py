"""Which combinations of a fold's columns vanish, and an orthonormal basis for the rest.

A Gram matrix holds squares, so it cannot tell a combination of size 1e-8 from one of size 0. Those that it leaves in
doubt are formed from the rows and measured at their own scale, until each is either clear of the others or lost in the
rounding of the data. That is as accurate as a QR factorisation, but keeps categorical columns as codes, and costs
nothing when none is in doubt.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from app.compute.arrays import EPSILON, Bools, Floats, Ints
from app.compute.design.moments import Moments
from app.compute.design.scaling import Scaling
from app.compute.design.shape import is_wide
from app.compute.design.whitening import Whitening, summed_row_products
from app.compute.problem import Problem

# How well a cell is known, beside its size. Spreadsheets and R write 15 digits, and powers multiply the error.
_ROUNDING = 1e-14
# An eigenvalue this large, in a Gram matrix of columns of size 1, is good to about ten digits.
_CLEAR = 1e-6
# Measured combinations are also made orthogonal to earlier ones, which costs digits.
_CLEAR_MEASURED = 1e-4
_LINKED = 1e-6

MAX_SIDE = 2500
"""Of the largest matrix that is factorised just to describe a fit."""


@dataclass(frozen=True)
class Dependence:
    rank: int
    """Counts the intercept."""
    null_space: Floats | None
    """(P, k), orthonormal: the combinations of the free standardised columns that vanish. None for wide data."""
    inestimable: Bools
    """(P,): collinear and constant columns, and the intercept where on the original scale it depends on them."""
    root: Floats
    """(P, rank). Times its transpose, it is the pseudo-inverse of the standardised columns' mean products."""
    whitening: Whitening
    """The standardised columns times `root`."""
    rounding: Floats
    """(P,): how well a cell of each standardised column is known."""
    error: float
    """Roughly how far the whitened columns are from orthonormal."""


def is_affordable(problem: Problem) -> bool:
    """Whether to ask for `dependence`, whose cost is cubic in the columns, or in the rows of wide data."""
    return (problem.n_rows if is_wide(problem.n_rows, problem.size) else problem.size) <= MAX_SIDE


def dependence(problem: Problem, fold: int, moments: Moments | None = None) -> Dependence:
    """From the fold's training `moments` if they are given, and otherwise by the method that suits the shape."""
    by_rows = moments is None and is_wide(problem.n_rows, problem.size)
    known = problem.dependences[fold]
    if by_rows not in known:
        known[by_rows] = _from_rows(problem, fold) if by_rows else _from_moments(problem, fold, moments)
    return known[by_rows]


def dependent_sets(found: Dependence, free: Bools) -> list[Ints]:
    """The free columns that depend on others, in the smallest sets that have nothing to do with one another."""
    involved = np.flatnonzero(found.inestimable & free)
    involved = involved[involved > 0]
    if found.null_space is None or not len(involved):
        return [involved] if len(involved) else []
    # Whatever the basis, the projection onto the null space has a block for each set.
    rows = found.null_space[involved]
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    count, set_of_column = connected_components(np.abs(rows @ rows.T) > _LINKED, directed=False)
    return [involved[set_of_column == number] for number in range(count)]


def _uncentred_sizes(scaling: Scaling) -> Floats:
    return np.hypot(scaling.mean, scaling.std) / scaling.scale


def _from_moments(problem: Problem, fold: int, moments: Moments | None) -> Dependence:
    scaling = problem.scalings[fold]
    moments = moments or problem.moments(fold)
    rounding = _ROUNDING * np.maximum(_uncentred_sizes(scaling), moments.magnitude)
    stable, doubtful = _split_moments(moments, rounding, scaling.free)
    unstable, null = _resolve(problem, fold, moments.weight, rounding, stable, doubtful)
    stable = _without(null, stable)
    root = np.hstack([stable, unstable])

    inestimable = ~scaling.free
    if null.shape[1]:
        inestimable |= _involved(scaling, root, null, rounding)
    stable_size, unstable_size = (np.linalg.norm(moments.magnitude[:, None] * part) for part in (stable, unstable))
    error = float(EPSILON * (stable_size**2 + unstable_size))
    whitening = Whitening(_to_base(scaling, root), n_stable=stable.shape[1])
    return Dependence(root.shape[1], null, inestimable, root, whitening, rounding, error)


def _split_moments(moments: Moments, rounding: Floats, free: Bools) -> tuple[Floats, Floats]:
    """Whitened combinations that the moments determine, and the combinations that they leave in doubt."""
    # Scaled so that a clear eigenvalue is above the rounding of the data too.
    sizes = np.maximum(moments.magnitude, rounding / np.sqrt(_CLEAR))[free]
    scaled = moments.xx[np.ix_(free, free)] / np.outer(sizes, sizes)
    doubtful: Floats = np.empty((len(sizes), 0))
    clear = _inverse_cholesky(scaled)
    if clear is None:
        clear, doubtful = _split_spectrum(scaled, _CLEAR)
    both = np.zeros((len(free), len(sizes)))
    both[free] = np.hstack([clear, doubtful]) / sizes[:, None]
    return both[:, : clear.shape[1]], both[:, clear.shape[1] :]


def _inverse_cholesky(gram: Floats) -> Floats | None:
    """None unless every eigenvalue is clear."""
    if not len(gram):
        return gram
    upper, failed = lapack.dpotrf(gram)
    if failed:
        return None
    inverse = lapack.dtrtri(upper)[0]
    return inverse if np.linalg.norm(inverse) < _CLEAR**-0.5 else None


def _split_spectrum(gram: Floats, threshold: float) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(gram)
    clear = values > threshold
    return vectors[:, clear] / np.sqrt(values[clear]), vectors[:, ~clear]


def _resolve(
    problem: Problem, fold: int, weight: float, rounding: Floats, stable: Floats, doubtful: Floats
) -> tuple[Floats, Floats]:
    """Sorts doubtful combinations into whitened ones and an orthonormal null space, with a pass for each round."""
    scaling = problem.scalings[fold]
    train = problem.folds[fold].train
    unstable = null = doubtful[:, :0]
    while doubtful.shape[1]:
        cross, inner = problem.design.blocks.total(summed_row_products, train, _to_base(scaling, doubtful))
        settled = np.hstack([stable, unstable])
        overlap = settled.T @ (scaling.to_base.T @ cross.T) / weight
        cleared, doubtful, vanished = _sort(doubtful - settled @ overlap, inner / weight, overlap, rounding)
        unstable = np.hstack([unstable, cleared])
        # Where the rounding of the data is as large as a whitened combination, that vanishes too.
        _, noise, rotation = np.linalg.svd(rounding[:, None] * unstable, full_matrices=False)
        lost = noise >= 1
        if vanished.shape[1] or lost.any():
            rotated = unstable @ rotation.T
            null = _orthonormal(np.hstack([null, vanished, rotated[:, lost]]), scaling.free)
            # Projecting out the null space disturbs an unstable combination, so those are measured again.
            doubtful = _without(null, np.hstack([rotated[:, ~lost], doubtful]))
            stable = _without(null, stable)
            unstable = unstable[:, :0]
    return unstable, null


def _sort(combinations: Floats, inner: Floats, overlap: Floats, rounding: Floats) -> tuple[Floats, Floats, Floats]:
    """Whitened, still doubtful and vanishing combinations. `inner` was measured before `overlap` was taken out."""
    sizes = np.sqrt(inner.diagonal())
    kept = sizes > np.linalg.norm(rounding[:, None] * combinations, axis=0)
    scaled = (inner - overlap.T @ overlap)[np.ix_(kept, kept)] / np.outer(sizes[kept], sizes[kept])
    clear, doubtful = _split_spectrum(scaled, _CLEAR_MEASURED)
    units = combinations[:, kept] / sizes[kept]
    return units @ clear, units @ doubtful, combinations[:, ~kept]


def _involved(scaling: Scaling, root: Floats, null: Floats, rounding: Floats) -> Bools:
    """The coefficients that a move within the rounding of the data could not take out of the null space."""
    null = null @ np.linalg.inv(np.linalg.qr(rounding[:, None] * null, mode="r"))
    within, outside = (np.linalg.norm(scaling.to_original(part.T), axis=0) for part in (null, root))
    share = within / np.maximum(outside, EPSILON * within + np.finfo(float).tiny)
    return share >= min(2, share.max() / 2)


def _from_rows(problem: Problem, fold: int) -> Dependence:
    """For wide data, whose rows take less room than its Gram matrix."""
    scaling = problem.scalings[fold]
    rows = problem.rows(fold)
    rounding = _ROUNDING * _uncentred_sizes(scaling)
    vectors, values, _ = np.linalg.svd(rows.columns * np.sqrt(rows.weights), full_matrices=False)
    kept = values > np.maximum(np.linalg.norm(rounding[:, None] * vectors, axis=0), _ROUNDING * values[0])
    vectors, values = vectors[:, kept], values[kept]
    inestimable = np.vecdot(vectors, vectors) < 1 - 1e-9
    inestimable[0] |= inestimable[scaling.free & (scaling.centre != 0)].any()
    root = vectors / values
    error = EPSILON * float(np.linalg.norm(root))
    return Dependence(len(values), None, inestimable, root, Whitening(_to_base(scaling, root), 0), rounding, error)


def _orthonormal(combinations: Floats, free: Bools) -> Floats:
    basis = np.zeros(combinations.shape)
    basis[free] = np.linalg.qr(combinations[free])[0]
    return basis


def _without(null: Floats, combinations: Floats) -> Floats:
    return combinations - null @ (null.T @ combinations)


def _to_base(scaling: Scaling, combinations: Floats) -> Floats:
    return np.ascontiguousarray((scaling.to_base @ combinations).T)
