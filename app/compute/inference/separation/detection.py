"""Whether some direction raises a fit's likelihood without end, and which columns it takes.

Classes are separated, completely or in part, if some coefficients score no row's own class below another class, and
some row's above. By Stiemke's theorem they are not if and only if some positive probabilities for the other classes
give a gradient of 0. A converged fit all but supplies those, so ordinary data are cleared in one pass and a Newton step
on a sample. Only the rest are searched.
"""

import numpy as np
from scipy.linalg import lapack

from app.compute.arrays import Floats, Ints
from app.compute.collinearity import MAX_SIDE, dependence
from app.compute.design import products
from app.compute.design.matrix import DesignBlock
from app.compute.design.moments import cell_sums
from app.compute.design.pieces import pieces, weights_of
from app.compute.design.whitening import GramSum, Whitening
from app.compute.inference.covariance import class_information, class_shares
from app.compute.inference.separation.bounds import columns_at_bounds, has_inner_rows
from app.compute.inference.separation.search import Classes, search
from app.compute.problem import Problem

_SAMPLE_PER_COLUMN = 50
_MIN_SAMPLE = 5000


def separated_columns(problem: Problem, coefficients: Floats) -> list[Ints]:
    """For each fold, the columns that separate its training rows' classes: none if they overlap. In a regression,
    those that pick out only zeros, or only shares of 1.

    `coefficients` (F, K, P) are unpenalised standardised fits, converged or not. Columns that separate singly are
    preferred, and else a small set that does so together. Column 0, the constant, is named only for an absent class.
    """
    if problem.loss.separation is None:
        return [np.empty(0, int) for _ in problem.folds]
    return [
        (_columns_of_classes if _has_classes(problem, fold) else columns_at_bounds)(problem, fold, b)
        for fold, b in enumerate(coefficients)
    ]


def _has_classes(problem: Problem, fold: int) -> bool:
    """Shares that are all 0 or 1 are two classes."""
    kind = problem.loss.separation
    return kind == "classes" or (kind == "zeros_and_ones" and not has_inner_rows(problem, fold))


def _columns_of_classes(problem: Problem, fold: int, coefficients: Floats) -> Ints:
    columns: Ints = np.empty(0, int)
    for _, positive, b in problem.loss.independent_fits(coefficients):
        classes = Classes(problem.folds[fold].train, len(b) + 1, problem.folds[fold].class_weights, positive)
        if not _overlap_is_proven(problem, fold, classes, b):
            columns = np.union1d(columns, search(problem, fold, classes, b))
    return columns


def _overlap_is_proven(problem: Problem, fold: int, classes: Classes, b: Floats) -> bool:
    if b.size > MAX_SIDE or problem.size > problem.n_rows:
        return False
    found = dependence(problem, fold)
    blocks = problem.design.blocks
    if not found.rank:
        return True
    base = problem.to_base(fold, b)
    whitening = found.whitening
    weight = cell_sums(problem.design, gram=False).weight[classes.train].sum()
    # An odd stride is less likely to coincide with a pattern in the rows.
    sample_stride = problem.n_rows // max(_SAMPLE_PER_COLUMN * problem.size, _MIN_SAMPLE) | 1
    for stride in sorted({sample_stride, 1}, reverse=True):
        gradient, sums = blocks.total(_newton_sums, classes, base, whitening, stride)
        hessian = whitening.gram(sums, len(b)) / weight
        # Rounding error must not pass for curvature.
        upper, failed = lapack.dpotrf(hessian - max(found.error, 1e-13) * np.eye(len(hessian)))
        if failed:
            continue
        step = -lapack.dpotrs(upper, (gradient @ whitening.base.T).ravel() / weight)[0]
        if not blocks.total(_count_vanishing, classes, base, step.reshape(len(b), -1) @ whitening.base, stride):
            return True
    return False


def _newton_sums(
    block: DesignBlock, classes: Classes, base: Floats, whitening: Whitening, stride: int
) -> tuple[Floats, GramSum]:
    """The logistic loss's gradient on all rows, and its Hessian on every `stride`th."""
    gradient = np.zeros(base.shape)
    hessian = GramSum()
    for piece in pieces(block, classes.train, classes.count**2):
        is_member = classes.membership(piece)
        shares = class_shares(piece, base)
        others = shares * ~is_member
        slope = (others - is_member * others.sum(axis=0))[1:]
        gradient += products.column_sums(piece, slope * _weights(piece, classes))
    for piece in pieces(block.take(slice(None, None, stride)), classes.train, classes.count**2):
        information = class_information(class_shares(piece, base))
        hessian += whitening.block_grams(piece, information * _weights(piece, classes))
    return gradient, hessian


def _count_vanishing(block: DesignBlock, classes: Classes, base: Floats, step: Floats, stride: int) -> int:
    """How many probabilities of other classes the step would, to first order, cut by half or more."""
    count = 0
    for piece in pieces(block.take(slice(None, None, stride)), classes.train, classes.count):
        change = np.vstack([np.zeros(len(piece.y)), products.scores(piece, step)])
        change -= (class_shares(piece, base) * change).sum(axis=0)
        count += int(np.count_nonzero(~(change > -0.5) & ~classes.membership(piece)))
    return count


def _weights(piece: DesignBlock, classes: Classes) -> Floats:
    weights = weights_of(piece)
    return weights if classes.weights is None else weights * classes.weights[piece.y.astype(int)]
