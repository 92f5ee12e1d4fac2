"""Designs, folds and problems from plain arrays."""

import numpy as np
from scipy.sparse import csc_array, csr_array, eye_array

from app.compute.design.blocks import MemoryBlocks
from app.compute.design.groups import Coded, Dense, Sparse
from app.compute.design.matrix import Design, DesignBlock, Fold
from app.compute.design.shape import RowEntries
from app.compute.problem import Problem


def make_design(x, y, *, labels=None, sparse=None, weights=None, offset=None, cells=None, block_rows=None):
    """x is (n, p) numbers, `labels` (n, c) levels counted from 0, and `cells` each row's cell.

    The base columns are the constant, x, then every level of each column of labels, as in `one_hot`,
    and last the (n, s) matrix `sparse`.
    """
    y = np.asarray(y, float)
    n = len(y)
    dense = np.vstack([np.ones(n), np.asarray(x, float).reshape(n, -1).T])
    labels = np.zeros((n, 0), int) if labels is None else np.asarray(labels).reshape(n, -1)
    starts = np.r_[0, np.cumsum(labels.max(axis=0) + 1)]
    others = [Coded((labels + starts[:-1]).T.astype(np.int32), int(starts[-1]))] if labels.size else []
    others += [] if sparse is None else [Sparse(csr_array(sparse))]
    width = len(dense) + sum(group.width for group in others)
    entries = RowEntries(len(dense), sum(group.rows().nnz for group in others) / n)
    cells = np.zeros(n, int) if cells is None else np.asarray(cells)
    shift = np.zeros(width)
    shift[1 : len(dense)] = np.median(dense[1:], axis=1)

    def block(rows, exact):
        rows = rows[np.argsort(cells[rows], kind="stable")]
        numbers = Dense(np.ascontiguousarray(dense[:, rows] - (0 if exact else shift[: len(dense), None])))
        return DesignBlock(
            groups=[numbers, *(group.take(rows) for group in others)],
            y=y[rows],
            weights=None if weights is None else np.asarray(weights, float)[rows],
            offset=None if offset is None else np.asarray(offset, float)[rows],
            bounds=np.searchsorted(cells[rows], np.arange(cells.max() + 2)),
            rows=rows,
        )

    def blocks(exact):
        step = block_rows or n
        return MemoryBlocks([block(np.arange(start, min(start + step, n)), exact) for start in range(0, n, step)])

    y_shift = float(np.median(y if offset is None else y - offset))
    return Design(blocks(False), width, entries, shift, y_shift, np.bincount(cells), lambda: blocks(True))


def make_folds(design, *, factors=None, class_weights=None, columns=None):
    """A fold that holds out each cell, where there are several, and then one that trains on them all."""
    columns = csc_array(eye_array(design.width) if columns is None else columns)
    factors = np.r_[0.0, np.ones(columns.shape[1] - 1) if factors is None else factors]
    count = len(design.cell_rows)
    tests = [*(np.eye(count, dtype=bool) if count > 1 else []), np.zeros(count, bool)]
    return [Fold(~test, test, columns, factors, class_weights) for test in tests]


def make_problem(x, y, loss, *, intercept=True, standardize=True, factors=None, class_weights=None, **rows):
    design = make_design(x, y, **rows)
    folds = make_folds(design, factors=factors, class_weights=class_weights)
    return Problem(design, folds, loss, intercept=intercept, standardize=standardize)


def one_hot(x, labels):
    """The dense (n, p) matrix that x and `labels` stand for."""
    return np.hstack([x, *(np.eye(column.max() + 1)[column] for column in labels.T)])
