"""Looks for columns that separate the classes: one at a time, and then together by linear programming.

A margin is a row's score for its own class less its score for one other class. The linear programme asks for the
smallest coefficients whose margins are all 0 or more and average 1. It holds only some of the margins, and takes in the
worst of the others after each pass, so its size does not grow with the rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design import products
from app.compute.design.matrix import DesignBlock
from app.compute.design.pieces import pieces
from app.compute.problem import Problem

# The non-zero entries in a programme with a margin for each unknown. Beyond this, solving takes longer than fitting.
_MAX_ENTRIES = 100_000
_MAX_ROUNDS = 50
_MAX_GROWN_ENTRIES = 500_000
# Beside the mean margin, a margin this far below 0 is the solver's tolerance.
_TIE = 1e-7
_MOST_NAMED = 10


@dataclass(frozen=True)
class Classes:
    """The classes of one fit's training rows. Its coefficients are those of each later class less the first's."""

    train: Bools
    count: int
    weights: Floats | None
    positive: int | None
    """In one-vs-rest, the class that counts as the second of two."""

    def of(self, piece: DesignBlock) -> Ints:
        return (piece.y if self.positive is None else piece.y == self.positive).astype(int)

    def membership(self, piece: DesignBlock) -> Bools:
        """(count, n): whether each row has each class."""
        return self.of(piece) == np.arange(self.count)[:, None]


def search(problem: Problem, fold: int, classes: Classes, b: Floats) -> Ints:
    """The separating columns. `b` (count - 1, P) is the fit."""
    to_base = problem.scalings[fold].to_base.copy()
    if problem.intercept:
        # Without centring the columns span the same space, and those of levels stay sparse.
        to_base.data[1:][to_base.indices[1:] == 0] = 0
    to_base.eliminate_zeros()
    lows, highs = zip(*problem.design.blocks.map(_class_ranges, classes, to_base), strict=True)
    least, most = np.min(lows, axis=0), np.max(highs, axis=0)
    single = _split_classes(least, most, problem.intercept) | _split_classes(-most, -least, problem.intercept)
    if single.any():
        return np.flatnonzero(single)

    margins, constraints = _worst_margins(problem, classes, problem.to_base(fold, b), to_base)
    if constraints.nnz * b.size / constraints.shape[0] <= _MAX_ENTRIES:
        direction = _smallest_direction(problem, classes, to_base, constraints, b)
        return np.empty(0, int) if direction is None else _largest(direction, problem.size)
    return _largest(b, _MOST_NAMED) if margins.min() > 0 else np.empty(0, int)


def _largest(direction: Floats, count: int) -> Ints:
    sizes = np.abs(direction).max(axis=0)
    named = 1 + np.argsort(-sizes[1:], kind="stable")[:count]
    named = named[sizes[named] > 1e-6 * sizes.max()]
    return named if len(named) else np.zeros(1, int)


def _split_classes(least: Floats, most: Floats, intercept: bool) -> Bools:
    """From (count, P) ranges: whether a cut has whole classes at or below it, and the others at or above it."""
    present = least[:, 0] <= most[:, 0]
    least, most = least[present], most[present]
    cuts = most[:, None] if intercept else np.zeros((1, 1, 1))
    below = most <= cuts
    return np.any((below | (least >= cuts)).all(axis=1) & below.any(axis=1) & ~below.all(axis=1), axis=0)


def _class_ranges(block: DesignBlock, classes: Classes, to_base: sparse.csc_array) -> tuple[Floats, Floats]:
    """(count, P): each column's least and greatest value in each class."""
    least = np.full((classes.count, to_base.shape[1]), np.inf)
    most = -least
    for piece in pieces(block, classes.train):
        for label, rows in enumerate(classes.membership(piece)):
            if not rows.any():
                continue
            low, high = products.ranges(piece.take(np.flatnonzero(rows)), to_base.T)
            least[label] = np.minimum(least[label], low)
            most[label] = np.maximum(most[label], high)
    return least, most


def _smallest_direction(
    problem: Problem, classes: Classes, to_base: sparse.csc_array, constraints: sparse.csr_array, b: Floats
) -> Floats | None:
    """None if there is none. Overlap shows early, so if the programme outgrows its budget, the fit stands for one."""
    from scipy.optimize import linprog  # Slow to import, and ordinary data never get here.

    totals, count = problem.design.blocks.total(_margin_totals, classes)
    mean = (totals @ to_base).ravel() / count
    # The unknowns are the positive parts of the coefficients, then the negative parts.
    cost = np.tile(np.r_[1e-3, np.ones(problem.size - 1)], 2 * (classes.count - 1))
    for _ in range(_MAX_ROUNDS):
        bounded = sparse.hstack([-constraints, constraints])
        result = linprog(cost, bounded, np.zeros(bounded.shape[0]), [np.r_[mean, -mean]], [1])
        if not result.success:
            return None
        direction: Floats = np.subtract(*result.x.reshape(2, classes.count - 1, -1))
        margins, worst = _worst_margins(problem, classes, (to_base @ direction.T).T, to_base)
        if margins.min() > -2 * _TIE:
            return direction
        constraints = sparse.vstack([constraints, worst[margins < -_TIE]], "csr")
        if constraints.nnz > _MAX_GROWN_ENTRIES:
            return np.where(np.isin(np.arange(problem.size), _largest(b, _MOST_NAMED)), b, 0)
    return None


def _margin_totals(block: DesignBlock, classes: Classes) -> tuple[Floats, int]:
    """The sum of all margins as a function of base coefficients (count - 1, q), and how many there are."""
    totals = np.zeros((classes.count - 1, block.width))
    count = 0
    for piece in pieces(block, classes.train, classes.count):
        totals += products.column_sums(piece, classes.count * classes.membership(piece)[1:] - 1.0)
        count += len(piece.y) * (classes.count - 1)
    return totals, count


def _worst_margins(
    problem: Problem, classes: Classes, base: Floats, to_base: sparse.csc_array
) -> tuple[Floats, sparse.csr_array]:
    """The smallest margins at `base`, and each as a function of the coefficients."""
    limit = min(4 * len(base) * problem.size + 100, 5000)
    margins = np.empty(0)
    signs = np.empty((0, len(base)))
    rows = sparse.csr_array((0, problem.design.width))
    for new_margins, new_signs, new_rows in filter(
        None, problem.design.blocks.map(_block_margins, classes, base, limit)
    ):
        margins = np.r_[margins, new_margins]
        kept = np.argsort(margins, kind="stable")[:limit]
        margins = margins[kept]
        signs = np.vstack([signs, new_signs])[kept]
        rows = sparse.vstack([rows, new_rows], "csr")[kept]
    columns = rows @ to_base
    return margins, sparse.hstack([sparse.diags_array(sign) @ columns for sign in signs.T], "csr")


def _block_margins(
    block: DesignBlock, classes: Classes, base: Floats, limit: int
) -> tuple[Floats, Floats, sparse.csr_array] | None:
    """The worst rows' smallest margins, the sign of each later class in them, and the rows' base columns."""
    trains = np.repeat(classes.train, np.diff(block.bounds))
    rows = np.flatnonzero(trains if block.weights is None else trains & (block.weights > 0))
    if not len(rows):
        return None
    is_member = classes.membership(block)
    scores = np.vstack([np.zeros(len(block.y)), products.scores(block, base)])
    all_margins = np.where(is_member, np.inf, (scores * is_member).sum(axis=0) - scores)
    margins = all_margins.min(axis=0)
    rows = np.sort(rows[np.argsort(margins[rows], kind="stable")[:limit]])
    signs = is_member[:, rows].T - np.eye(classes.count)[all_margins[:, rows].argmin(axis=0)]
    return margins[rows], signs[:, 1:], products.sparse_rows(block.take(rows))
