"""Separation in a regression: a direction that drives some rows without end towards a bound that they lie on, and
leaves alone all that lie on none. The bound is 0 for counts, and also 1 for shares.
"""

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.collinearity import dependence, is_affordable
from app.compute.design import products
from app.compute.design.matrix import DesignBlock
from app.compute.design.pieces import pieces, weights_of
from app.compute.design.whitening import GramSum, Whitening
from app.compute.problem import Problem

_NONE = np.empty(0, int)
# The scores of a fit that was heading for minus infinity span at least this range.
_MIN_RANGE = 5


def columns_at_bounds(problem: Problem, fold: int, coefficients: Floats) -> Ints:
    """A fit goes far along such a direction, so the candidate is its part that moves no inner row's score."""
    (b,) = coefficients
    train = problem.folds[fold].train
    if np.ptp(_ends(problem, train, problem.to_base(fold, b), np.inf)) < _MIN_RANGE or not is_affordable(problem):
        return _NONE
    found = dependence(problem, fold)
    top = 1.0 if problem.loss.separation == "zeros_and_ones" else np.inf
    inner = problem.design.blocks.total(_on_inner_rows, train, found.whitening, top)
    values, vectors = np.linalg.eigh(found.whitening.gram(inner, 1))
    null_space = vectors[:, values <= 1e-11 * values[-1]]
    direction = found.root @ null_space @ (np.linalg.lstsq(found.root, b)[0] @ null_space)
    ends = _ends(problem, train, problem.to_base(fold, direction), top)
    if min(ends) > -1 or max(ends) > -1e-6 * min(ends):
        return _NONE
    return 1 + np.flatnonzero(np.abs(direction[1:]) > 1e-6 * np.abs(direction).max())


def has_inner_rows(problem: Problem, fold: int) -> bool:
    """Whether some share is neither 0 nor 1."""
    return bool(problem.design.blocks.total(_count_inner, problem.folds[fold].train))


def _count_inner(block: DesignBlock, train: Bools) -> int:
    return sum(int(np.count_nonzero(piece.y % 1)) for piece in pieces(block, train))


def _ends(problem: Problem, train: Bools, base: Floats, top: float) -> list[float]:
    """The least and the greatest score are among these. Those of rows at the `top` have their sign changed."""
    return [end for of_block in problem.design.blocks.map(_ends_in, train, base, top) for end in of_block]


def _ends_in(block: DesignBlock, train: Bools, base: Floats, top: float) -> list[float]:
    scores = (products.scores(piece, base[None]) * np.where(piece.y == top, -1, 1) for piece in pieces(block, train))
    return [float(end) for z in scores for end in (z.min(), z.max())]


def _on_inner_rows(block: DesignBlock, train: Bools, whitening: Whitening, top: float) -> GramSum:
    sums = GramSum()
    for piece in pieces(block, train):
        inner = (piece.y > 0) & (piece.y < top)
        sums += whitening.block_grams(piece, (weights_of(piece) * inner)[None, None])
    return sums
