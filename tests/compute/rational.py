"""Least squares in exact rational arithmetic, and polynomial problems whose powers are exact."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from app.compute.design import exact
from app.compute.design.blocks import MemoryBlocks
from app.compute.design.groups import Dense
from app.compute.losses import make_loss
from app.compute.problem import Problem
from tests.compute.support import make_design, make_folds


def _ill_conditioned():
    rng = np.random.default_rng(0)
    far, steps, loads = rng.uniform(-9, -3, 70), np.arange(25.0), np.repeat(np.arange(1, 16) * 2e5, 2)
    quintic = np.polyval(np.ones(6), steps)
    return {
        "degree ten, far from zero": (far, np.tanh(far + 6) + rng.normal(0, 0.01, 70), 10),
        "no residual": (steps, quintic, 5),
        "residuals that swamp the fit": (steps, quintic + rng.integers(-(10**8), 10**8, 25), 5),
        "columns of very different sizes": (loads, 1e-3 + 7e-7 * loads + rng.normal(0, 2e-4, 30), 2),
        "a cubic in years": (1990 + steps, np.sin(steps / 5), 3),
    }


ILL_CONDITIONED = _ill_conditioned()
"""x, y and the degree."""


def digits(values, exact):
    """The fewest correct significant digits among `values`."""
    return -np.log10(max(float(np.abs(fractions(values) / exact - 1).max()), 1e-17))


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
    blocks = list(
        design.exact_blocks().map(lambda block: replace(block, groups=[Dense(high[:, block.rows], low[:, block.rows])]))
    )
    design = replace(design, exact_blocks=lambda: MemoryBlocks(blocks))
    return Problem(design, make_folds(design), make_loss("squared"), intercept=True, standardize=True)
