"""Products with one block's base columns Z. Categorical terms stay codes, and are gathered or counted."""

import math

import numpy as np

from app.compute.arrays import Floats, Ints, for_kernel
from app.compute.design.matrix import DesignBlock
from app.compute.kernels import kernel

# Weighted copies of this many numbers stay in the processor's cache.
_CHUNK = 1 << 17
_FEW_COLUMNS = 64
# NumPy releases the GIL only for a product with this many entries.
_GIL_FREE_ENTRIES = 501
# BLAS does a product of up to this many multiplications without first repacking it, which halves the time.
_UNPACKED_PRODUCT = 750_000
_TILE_ROWS = 2048


def scores(block: DesignBlock, coefficients: Floats) -> Floats:
    """(m, q) coefficients times Z', giving (m, n)."""
    dense = coefficients[:, : len(block.dense)]
    used = np.flatnonzero(dense.any(axis=0))
    # Along much of a lasso path, copying the few columns in use is cheaper than multiplying by the zeros.
    result = dense[:, used] @ block.dense[used] if 3 * len(used) < len(block.dense) else dense @ block.dense
    if len(block.codes):
        _gather(*_coded(block), np.ascontiguousarray(coefficients), result)
    return result


def scores_keeping_ties(block: DesignBlock, coefficients: Floats) -> Floats:
    """As `scores`, but equal rows get equal scores. BLAS rounds a row by its place, which would move an AUC."""
    result = np.zeros((len(coefficients), len(block.y)))
    coefficients = np.ascontiguousarray(coefficients)
    _accumulate(block.dense, coefficients, result)
    if len(block.codes):
        _gather(*_coded(block), coefficients, result)
    return result


def scores_with_offset(block: DesignBlock, coefficients: Floats) -> Floats:
    z = scores(block, coefficients)
    return z if block.offset is None else z + block.offset


def column_sums(block: DesignBlock, row_values: Floats, *, squared: bool = False) -> Floats:
    """(m, n) values times Z, or times its squares, giving (m, q): the transpose of `scores`."""
    result = np.zeros((len(row_values), block.width))
    result[:, : len(block.dense)] = _over_rows(row_values, block.dense**2 if squared else block.dense)
    if len(block.codes):
        codes, values = _coded(block)
        _scatter(codes, values**2 if squared else values, np.ascontiguousarray(row_values), result)
    return result


def add_to_groups(sums: Floats, groups: Ints, row_values: Floats) -> None:
    """Adds each row's (m, n) values to its group's column of the (m, groups) `sums`."""
    _scatter(for_kernel(groups[None], np.int32).view(np.uint32), np.empty((0, 0)), for_kernel(row_values), sums)


def gram(block: DesignBlock, row_weights: Floats | None) -> Floats:
    """Z'WZ, (q, q), for weights that are not negative."""
    dense = block.dense
    weights = None if row_weights is None else for_kernel(row_weights)
    if len(dense) == block.width:
        return dense_gram(dense, weights)
    result = np.zeros((block.width, block.width))
    counted = np.ones(len(block.y)) if weights is None else weights
    _count_pairs(*_coded(block), for_kernel(dense.T), counted, result)
    result += result.T
    result[: len(dense), : len(dense)] = dense_gram(dense, weights)
    return result


def grams(block: DesignBlock, row_weights: Floats) -> Floats:
    """(m, q, q): Z'WZ for each of m rows of weights, which may be negative."""
    if not grams_go_together(len(block.dense), len(block.codes), len(row_weights)):
        return np.array([_signed_gram(block, weights) for weights in row_weights])
    result = np.empty((len(row_weights), block.width, block.width))
    for j, column in enumerate(block.dense):
        result[:, j, j:] = result[:, j:, j] = row_weights @ (block.dense[j:] * column).T
    return result


def grams_go_together(n_dense: float, n_coded: float, count: int) -> bool:
    """With few columns and many weights, the products of each pair of columns are worth writing out."""
    return not n_coded and n_dense <= min(_FEW_COLUMNS, 4 * count)


def _signed_gram(block: DesignBlock, row_weights: Floats) -> Floats:
    if row_weights.min(initial=0) >= 0:
        return gram(block, row_weights)
    negative = gram(block, np.maximum(-row_weights, 0))
    return gram(block, np.maximum(row_weights, 0)) - negative if row_weights.max() > 0 else -negative


def row_norms(block: DesignBlock, units: Floats) -> Floats:
    """Each row's sum of squares, with the columns measured in (q,) `units`."""
    scales = np.divide(1, units, out=np.zeros(len(units)), where=units > 0)
    coded = scales[block.codes] if block.values is None else scales[block.codes] * block.values
    norms = (coded**2).sum(axis=0)
    for column, scale in zip(block.dense, scales, strict=False):
        norms += (column * scale) ** 2
    return norms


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


def _over_rows(left: Floats, right: Floats) -> Floats:
    """left @ right.T, as a stack of shorter products: enough to release the GIL, and too small for BLAS to repack."""
    n_rows = left.shape[1]
    if len(right) > 2 * n_rows > 0 and (step := _UNPACKED_PRODUCT // left.size) >= 64:
        # A wide block divides by its columns instead.
        by_row = np.ascontiguousarray(left.T)
        return np.concatenate([right[start : start + step] @ by_row for start in range(0, len(right), step)]).T
    entries = len(left) * len(right)
    count = math.ceil(max(_GIL_FREE_ENTRIES / entries, entries * n_rows / _UNPACKED_PRODUCT))
    length = n_rows // count
    if length < 128 or entries > 8 * _GIL_FREE_ENTRIES:
        return left @ right.T
    end = count * length
    lefts, rights = (each[:, :end].reshape(len(each), count, length).swapaxes(0, 1) for each in (left, right))
    return (lefts @ rights.mT).sum(axis=0) + left[:, end:] @ right[:, end:].T


def _coded(block: DesignBlock) -> tuple[Ints, Floats]:
    """Codes and values for the kernels, where empty values stand for all 1."""
    values = np.empty((0, 0)) if block.values is None else for_kernel(block.values)
    return for_kernel(block.codes, np.int32).view(np.uint32), values


@kernel("void(f8[:, :], f8[:, ::1], f8[:, ::1])")
def _accumulate(dense: Floats, coefficients: Floats, result: Floats) -> None:
    for start in range(0, dense.shape[1], _TILE_ROWS):
        for column in range(len(dense)):
            # This is a view. The call tells the compiler that it has no gaps.
            values = np.ascontiguousarray(dense[column, start : start + _TILE_ROWS])
            for fit in range(len(coefficients)):
                target = result[fit, start : start + _TILE_ROWS]
                coefficient = coefficients[fit, column]
                if coefficient != 0:
                    for row in range(len(values)):
                        target[row] += coefficient * values[row]


@kernel("void(u4[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1])")
def _gather(codes: Ints, values: Floats, coefficients: Floats, result: Floats) -> None:
    for fit in range(len(coefficients)):
        source, target = coefficients[fit], result[fit]
        for term in range(len(codes)):
            for row, code in enumerate(codes[term]):
                target[row] += source[code] * values[term, row] if len(values) else source[code]


@kernel("void(u4[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1])")
def _scatter(codes: Ints, values: Floats, row_values: Floats, result: Floats) -> None:
    for fit in range(len(row_values)):
        source, target = row_values[fit], result[fit]
        # A row's terms in turn, since the next row often has the same level, and would wait for this one's sum.
        for row in range(len(source)):
            for term in range(len(codes)):
                target[codes[term, row]] += source[row] * values[term, row] if len(values) else source[row]


@kernel("void(u4[:, ::1], f8[:, ::1], f8[:, ::1], f8[::1], f8[:, ::1])")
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
