"""Which combinations of a fold's columns vanish, and an orthonormal basis for the rest.

A Gram matrix holds squares, so it cannot tell a combination of size 1e-8 from one of size 0. Those that it leaves in
doubt are formed from the rows and measured at their own scale, until each is either clear of the others or lost in the
rounding of the data. That is as accurate as a QR factorisation, but keeps categorical columns as codes, and costs
nothing when none is in doubt.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from app.compute.arrays import Bools, Floats
from app.compute.design.matrix import DesignBlock
from app.compute.design.moments import Moments, merge
from app.compute.design.pieces import pieces, weights_of
from app.compute.design.scaling import Scaling
from app.compute.design.whitening import Whitening, row_products
from app.compute.problem import Problem

_EPSILON = float(np.finfo(float).eps)
# How well a cell is known, beside its size. Spreadsheets and R write 15 digits, and powers multiply the error.
_ROUNDING = 1e-14
# An eigenvalue this large, in a Gram matrix of columns of size 1, is good to about ten digits.
_CLEAR = 1e-6
# Measured combinations are also cleared of those found before them, which costs digits.
_CLEAR_MEASURED = 1e-4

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
    return (problem.n_rows if _is_wide(problem) else problem.size) <= MAX_SIDE


def dependence(problem: Problem, fold: int, moments: Moments | None = None) -> Dependence:
    """Cached. Pass the fold's training `moments` if they are at hand."""
    known = problem.design.cache.setdefault("dependence", {})
    key = id(problem.scalings[fold])
    if key not in known:
        # The entry holds the scaling, so that no other object can take its id.
        known[key] = problem.scalings[fold], _find(problem, fold, moments)
    return known[key][1]


def _is_wide(problem: Problem) -> bool:
    return problem.size > max(2 * problem.n_rows, 100)


def _find(problem: Problem, fold: int, moments: Moments | None) -> Dependence:
    scaling = problem.scalings[fold]
    sizes = np.hypot(scaling.mean, scaling.std) / scaling.scale
    if moments is None and _is_wide(problem):
        return _find_wide(problem, fold, _ROUNDING * sizes)
    moments = moments or merge(problem.design, problem.folds[fold].train, scaling)
    rounding = _ROUNDING * np.maximum(sizes, moments.reach)
    sturdy, doubtful = _split_moments(moments, rounding, scaling.free)
    delicate, null = _resolve(problem, fold, moments.weight, rounding, sturdy, doubtful)
    sturdy = _without(null, sturdy)
    root = np.hstack([sturdy, delicate])

    inestimable = ~scaling.free
    if null.shape[1]:
        inestimable = inestimable | _involved(scaling, root, null, rounding)
    sturdy_size, delicate_size = (np.linalg.norm(moments.reach[:, None] * part) for part in (sturdy, delicate))
    error = float(_EPSILON * (sturdy_size**2 + delicate_size))
    whitening = Whitening(_to_base(scaling, root), sturdy.shape[1])
    return Dependence(root.shape[1], null, inestimable, root, whitening, rounding, error)


def _split_moments(moments: Moments, rounding: Floats, free: Bools) -> tuple[Floats, Floats]:
    """Whitened combinations that the moments vouch for, and the combinations that they leave in doubt."""
    # Scaled so that a clear eigenvalue is above the rounding of the data too.
    sizes = np.maximum(moments.reach, rounding / np.sqrt(_CLEAR))[free]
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
    problem: Problem, fold: int, weight: float, rounding: Floats, sturdy: Floats, doubtful: Floats
) -> tuple[Floats, Floats]:
    """Sorts doubtful combinations into whitened ones and an orthonormal null space, with a pass for each round."""
    scaling, train = problem.scalings[fold], problem.folds[fold].train
    delicate = null = doubtful[:, :0]
    while doubtful.shape[1]:
        cross, inner = problem.design.blocks.total(_measure, train, _to_base(scaling, doubtful))
        settled = np.hstack([sturdy, delicate])
        overlap = settled.T @ (scaling.to_base.T @ cross.T) / weight
        cleared, doubtful, vanished = _sort(doubtful - settled @ overlap, inner / weight, overlap, rounding)
        delicate = np.hstack([delicate, cleared])
        _, against_rounding, turn = np.linalg.svd(rounding[:, None] * delicate, full_matrices=False)
        if vanished.shape[1] or (against_rounding >= 1).any():
            turned = delicate @ turn.T
            null = _orthonormal(np.hstack([null, vanished, turned[:, against_rounding >= 1]]), scaling.free)
            # Leaving the null space disturbs a delicate combination, so those are measured again.
            doubtful = _without(null, np.hstack([turned[:, against_rounding < 1], doubtful]))
            sturdy, delicate = _without(null, sturdy), delicate[:, :0]
    return delicate, null


def _sort(combinations: Floats, inner: Floats, overlap: Floats, rounding: Floats) -> tuple[Floats, Floats, Floats]:
    """Whitened, still doubtful and vanishing combinations. `inner` was measured before `overlap` was taken out."""
    sizes = np.sqrt(inner.diagonal())
    kept = sizes > np.linalg.norm(rounding[:, None] * combinations, axis=0)
    scaled = (inner - overlap.T @ overlap)[np.ix_(kept, kept)] / np.outer(sizes[kept], sizes[kept])
    clear, doubtful = _split_spectrum(scaled, _CLEAR_MEASURED)
    units = combinations[:, kept] / sizes[kept]
    return units @ clear, units @ doubtful, combinations[:, ~kept]


def _measure(block: DesignBlock, train: Bools, combinations: Floats) -> tuple[Floats, Floats]:
    cross, inner = np.zeros(combinations.shape), np.zeros((len(combinations), len(combinations)))
    for piece in pieces(block, train, len(combinations)):
        piece_cross, piece_inner = row_products(piece, combinations, weights_of(piece))
        cross += piece_cross
        inner += piece_inner
    return cross, inner


def _involved(scaling: Scaling, root: Floats, null: Floats, rounding: Floats) -> Bools:
    """The coefficients that a move within the rounding of the data could not take out of the null space."""
    null = null @ np.linalg.inv(np.linalg.qr(rounding[:, None] * null, mode="r"))
    within, outside = (np.linalg.norm(scaling.to_original(part.T), axis=0) for part in (null, root))
    share = within / np.maximum(outside, _EPSILON * within + np.finfo(float).tiny)
    return share >= min(2, share.max() / 2)


def _find_wide(problem: Problem, fold: int, rounding: Floats) -> Dependence:
    """From the rows themselves, which take less room than a Gram matrix of this many columns."""
    scaling, rows = problem.scalings[fold], problem.rows(fold)
    vectors, values, _ = np.linalg.svd(rows.columns * np.sqrt(rows.weights), full_matrices=False)
    kept = values > np.maximum(np.linalg.norm(rounding[:, None] * vectors, axis=0), _ROUNDING * values[0])
    vectors, values = vectors[:, kept], values[kept]
    inestimable = np.vecdot(vectors, vectors) < 1 - 1e-9
    inestimable[0] |= inestimable[scaling.free & (scaling.centre != 0)].any()
    root = vectors / values
    error = _EPSILON * float(np.linalg.norm(root))
    return Dependence(len(values), None, inestimable, root, Whitening(_to_base(scaling, root), 0), rounding, error)


def _orthonormal(combinations: Floats, free: Bools) -> Floats:
    basis = np.zeros(combinations.shape)
    basis[free] = np.linalg.qr(combinations[free])[0]
    return basis


def _without(null: Floats, combinations: Floats) -> Floats:
    return combinations - null @ (null.T @ combinations)


def _to_base(scaling: Scaling, combinations: Floats) -> Floats:
    return np.ascontiguousarray((scaling.to_base @ combinations).T)
