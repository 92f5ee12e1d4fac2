"""Products with one block's base columns Z. Categorical terms stay codes, and are gathered or counted."""

import numpy as np
from numba import njit

from app.compute.arrays import Floats, Ints
from app.compute.design import DesignBlock

ALL = slice(None)
# Weighted copies of this many numbers stay in the processor's cache.
_CHUNK = 1 << 17


def scores(block: DesignBlock, coefficients: Floats, rows: slice = ALL) -> Floats:
    """(m, q) coefficients times Z', giving (m, n)."""
    result = coefficients[:, : len(block.dense)] @ block.dense[:, rows]
    if len(block.codes):
        _gather(*_coded(block, rows), np.ascontiguousarray(coefficients), result)
    return result


def column_sums(block: DesignBlock, row_values: Floats, rows: slice = ALL, *, squared: bool = False) -> Floats:
    """(m, n) values times Z, or times its squares, giving (m, q): the transpose of `scores`."""
    dense = block.dense[:, rows]
    result = np.zeros((len(row_values), block.width))
    result[:, : len(dense)] = row_values @ (dense**2 if squared else dense).T
    if len(block.codes):
        codes, values = _coded(block, rows)
        _scatter(codes, values**2 if squared else values, np.ascontiguousarray(row_values), result)
    return result


def gram(block: DesignBlock, row_weights: Floats | None = None, rows: slice = ALL) -> Floats:
    """Z'WZ over `rows`, (q, q). There is one weight, not negative, for each of those rows."""
    dense = block.dense[:, rows]
    if not len(block.codes) and len(dense) == block.width:
        return dense_gram(dense, row_weights)
    result = np.zeros((block.width, block.width))
    if len(block.codes):
        weights = np.ones(dense.shape[1]) if row_weights is None else np.ascontiguousarray(row_weights)
        _count_pairs(*_coded(block, rows), np.ascontiguousarray(dense.T), weights, result)
        result += result.T
    result[: len(dense), : len(dense)] = dense_gram(dense, row_weights)
    return result


def dense_gram(columns: Floats, row_weights: Floats | None) -> Floats:
    """X'WX for (p, n) columns. NumPy takes a matrix times its own transpose to `syrk`, which halves the work."""
    if row_weights is None:
        return columns @ columns.T
    roots = np.sqrt(row_weights)
    step = max(_CHUNK // max(len(columns), 1), 2048)
    result = np.zeros((len(columns), len(columns)))
    for start in range(0, len(roots), step):
        weighted = columns[:, start : start + step] * roots[start : start + step]
        result += weighted @ weighted.T
    return result


def _coded(block: DesignBlock, rows: slice) -> tuple[Ints, Floats]:
    """Codes and values in the one layout that the kernels are compiled for; no values stands for all 1."""
    values = np.empty((0, 0)) if block.values is None else np.require(block.values[:, rows], float, "CW")
    return np.require(block.codes[:, rows], np.int32, "CW").view(np.uint32), values


@njit(nogil=True, cache=True)
def _gather(codes: Ints, values: Floats, coefficients: Floats, result: Floats) -> None:
    for fit in range(len(coefficients)):
        source, target = coefficients[fit], result[fit]
        for term in range(len(codes)):
            for row, code in enumerate(codes[term]):
                target[row] += source[code] * values[term, row] if len(values) else source[code]


@njit(nogil=True, cache=True)
def _scatter(codes: Ints, values: Floats, row_values: Floats, result: Floats) -> None:
    for fit in range(len(row_values)):
        source, target = row_values[fit], result[fit]
        for term in range(len(codes)):
            for row, code in enumerate(codes[term]):
                target[code] += source[row] * values[term, row] if len(values) else source[row]


@njit(nogil=True, cache=True)
def _count_pairs(codes: Ints, values: Floats, dense_rows: Floats, weights: Floats, result: Floats) -> None:
    """Adds each product with a coded column on one side of the diagonal, and half of those on it."""
    for term in range(len(codes)):
        own = codes[term]
        weighted = weights * values[term] if len(values) else weights
        for row, code in enumerate(own):
            weight = weighted[row]
            for column in range(dense_rows.shape[1]):
                result[code, column] += weight * dense_rows[row, column]
            result[code, code] += weight * (values[term, row] if len(values) else 1.0) / 2
        for other in range(term):
            for row, code in enumerate(codes[other]):
                result[own[row], code] += weighted[row] * values[other, row] if len(values) else weighted[row]
