"""Least squares in exact rational arithmetic, and polynomial problems whose powers are exact."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from app.compute import exact
from app.compute.blocks import MemoryBlocks
from app.compute.losses import make_loss
from app.compute.problem import Problem
from tests.compute.support import make_design, make_folds


def fractions(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, float))


def powers(x, degree):
    return np.column_stack([fractions(x) ** power for power in range(degree + 1)])


def exact_fit(columns, y, weights=None):
    """The coefficients, and the inverse of X'WX, as fractions."""
    weighted = columns.T if weights is None else columns.T * fractions(weights)
    size = len(weighted)
    system = np.column_stack([weighted @ columns, weighted @ fractions(y), fractions(np.eye(size))])
    for pivot in range(size):
        system[pivot] /= system[pivot, pivot]
        for row in set(range(size)) - {pivot}:
            system[row] -= system[row, pivot] * system[pivot]
    return system[:, size], system[:, size + 1 :]


def polynomial_problem(x, y, degree, **rows):
    pairs = [(np.ones(len(x)), np.zeros(len(x)))]
    for _ in range(degree):
        pairs.append(exact.multiply(pairs[-1], (x, np.zeros(len(x)))))
    high, low = np.array(pairs).swapaxes(0, 1)
    design = make_design(high[1:].T, y, **rows)
    blocks = list(design.exact_blocks().map(lambda block: replace(block, low=low[:, block.rows])))
    design = replace(design, exact_blocks=lambda: MemoryBlocks(blocks))
    return Problem(design, make_folds(design), make_loss("squared"), intercept=True, standardize=True)
