"""Solves (X W X' + diag(l2)) d = r. Python calls BLAS and LAPACK, and a kernel, whose systems are small, has loops.

Near the end of an interior-point method the weights span many orders of magnitude. A pivoted Cholesky factor leaves
out the directions that are lost in their rounding, and d is 0 there.

The loops are cached with the kernel of `interior_point.py`, and are compiled again only when that file changes.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from app.compute.arrays import Floats, Ints
from app.compute.design.groups import Dense
from app.compute.kernels import in_kernels_for, subroutine

_LEAST_PIVOT = 1e-15


class PivotedFactor(NamedTuple):
    """upper'upper is the matrix on the `kept` unknowns, once `units` have scaled its diagonal to 1."""

    upper: Floats
    kept: Ints
    units: Floats


def factorise(columns: Floats, weights: Floats, l2: Floats) -> PivotedFactor:
    gram = Dense(columns).gram(weights)
    diagonal = np.einsum("jj->j", gram)
    diagonal += l2
    units = np.where(diagonal > 0, diagonal, 1) ** -0.5
    upper, pivots, rank, _ = lapack.dpstrf(gram * np.outer(units, units), tol=_LEAST_PIVOT)
    return PivotedFactor(upper[:rank, :rank], pivots[:rank] - 1, units)


def solve(factor: PivotedFactor, right: Floats) -> Floats:
    upper, kept, units = factor
    solution = np.zeros(len(right))
    if len(kept):
        solution[kept] = lapack.dpotrs(upper, (right * units)[kept])[0]
    return solution * units


@in_kernels_for(factorise)
def _factorise_in_loops(columns: Floats, weights: Floats, l2: Floats) -> PivotedFactor:
    size = len(columns)
    left = (columns * weights) @ columns.T  # What the rows of the factor so far leave of the matrix.
    units = np.ones(size)
    for j in range(size):
        left[j, j] += l2[j]
        if left[j, j] > 0:
            units[j] = 1 / np.sqrt(left[j, j])
    for j in range(size):
        for k in range(size):
            left[j, k] *= units[j] * units[k]
    rows = np.zeros((size, size))
    kept = np.empty(size, np.int64)
    rank = 0
    while rank < size:
        pivot = _largest_diagonal(left)
        if not left[pivot, pivot] > _LEAST_PIVOT:
            break
        kept[rank] = pivot
        for j in range(size):
            rows[rank, j] = left[pivot, j] / np.sqrt(left[pivot, pivot])
        for j in range(size):
            for k in range(size):
                left[j, k] -= rows[rank, j] * rows[rank, k]
        left[pivot, pivot] = 0
        rank += 1
    upper = np.zeros((rank, rank))
    for j in range(rank):
        for k in range(j, rank):
            upper[j, k] = rows[j, kept[k]]
    return PivotedFactor(upper, kept[:rank], units)


@subroutine(reordered=True)
def _largest_diagonal(matrix: Floats) -> int:
    largest = 0
    for j in range(len(matrix)):
        if matrix[j, j] > matrix[largest, largest]:
            largest = j
    return largest


@in_kernels_for(solve)
def _solve_in_loops(factor: PivotedFactor, right: Floats) -> Floats:
    upper, kept, units = factor
    values = np.empty(len(kept))
    for j in range(len(kept)):
        values[j] = right[kept[j]] * units[kept[j]]
        for k in range(j):
            values[j] -= upper[k, j] * values[k]
        values[j] /= upper[j, j]
    solution = np.zeros(len(right))
    for j in range(len(kept) - 1, -1, -1):
        for k in range(j + 1, len(kept)):
            values[j] -= upper[j, k] * values[k]
        values[j] /= upper[j, j]
        solution[kept[j]] = values[j] * units[kept[j]]
    return solution
