"""Separation under a log link: a direction that leaves every positive row alone, and lowers some zeros without end."""

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.collinearity import dependence, is_affordable
from app.compute.design import products
from app.compute.design.blocks import add
from app.compute.design.matrix import DesignBlock
from app.compute.design.pieces import pieces, weights_of
from app.compute.design.whitening import GramSum, Whitening, no_grams
from app.compute.problem import Problem

_NONE = np.empty(0, int)
# The scores of a fit that was heading for minus infinity span at least this range.
_MIN_RANGE = 5


def columns_of_zeros(problem: Problem, fold: int, coefficients: Floats) -> Ints:
    """A fit goes far along such a direction, so the candidate is its part that moves no positive row's score."""
    (b,) = coefficients
    blocks = problem.design.blocks
    train = problem.folds[fold].train
    lowest, highest = _score_range(problem, train, problem.to_base(fold, b))
    if highest - lowest < _MIN_RANGE or not is_affordable(problem):
        return _NONE
    found = dependence(problem, fold)
    values, vectors = np.linalg.eigh(found.whitening.gram(blocks.total(_on_positive_rows, train, found.whitening), 1))
    null_space = vectors[:, values < 1e-11 * values[-1]]
    direction = found.root @ null_space @ (np.linalg.lstsq(found.root, b)[0] @ null_space)
    lowest, highest = _score_range(problem, train, problem.to_base(fold, direction))
    if lowest > -1 or highest > -1e-6 * lowest:
        return _NONE
    return 1 + np.flatnonzero(np.abs(direction[1:]) > 1e-6 * np.abs(direction).max())


def _score_range(problem: Problem, train: Bools, base: Floats) -> tuple[float, float]:
    ends = [end for own in problem.design.blocks.map(_ends, train, base) for end in own]
    return min(ends), max(ends)


def _ends(block: DesignBlock, train: Bools, base: Floats) -> list[float]:
    scores = (products.scores(piece, base[None]) for piece in pieces(block, train))
    return [float(end) for z in scores for end in (z.min(), z.max())]


def _on_positive_rows(block: DesignBlock, train: Bools, whitening: Whitening) -> tuple[GramSum, ...]:
    sums = no_grams(1)
    for piece in pieces(block, train):
        sums = add(sums, whitening.block_grams(piece, (weights_of(piece) * (piece.y > 0))[None, None]))
    return sums
