"""The logistic loss and its gradient in one sweep, a tile of rows at a time, so that a row leaves memory once.

It is a second path, for speed: a logistic elastic net on 100,000 rows of 50 columns takes half the time.
`solvers/smooth/passes.py` says the same in NumPy, for every loss and every group.

In single precision it takes about half the time again. The tiles' sums are still added in double precision.
"""

import math
from typing import Literal

import numpy as np

from app.compute.arrays import Floats, Ints, for_kernel
from app.compute.design.groups import Coded, Dense
from app.compute.design.matrix import DesignBlock
from app.compute.kernels import kernel, subroutine

_TILE = 1024
_PADDED_TILE = _TILE + 16
"""Rows a power of two apart would compete for the same lines of the cache."""
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
_ATANH_SERIES = 2 / np.arange(33, 0, -2)
"""Both from the highest power down, and long enough for the last digit."""
_ARGUMENTS = "f8[:, ::1], u4[:, ::1], f8[::1], f8[::1], f8[::1], i8[:], f8[:, :], f8[:, ::1]"

Sums = tuple[Floats, Floats, Floats]
Precision = Literal["double", "single", "kept"]
"""The last is single too, and gives the same bits. The block keeps its rounded columns, which halves what is read."""


def logistic_sums(block: DesignBlock, y: Floats, shares: Floats, base: Floats, precision: Precision) -> Sums | None:
    """The loss (F,), its gradient (F, q) and its squared derivative (F,), at (F, q) coefficients.

    `shares` (F, C) multiplies the weights in each cell. None if the kernel does not suit the block.
    """
    match block.groups:
        case [Dense() as numbers]:
            codes: Ints = np.empty((0, len(y)), np.int32)
        case [Dense() as numbers, Coded(codes, values=None)]:
            pass
        case _:
            return None
    dense = for_kernel(numbers.columns)
    if precision == "double" and not _sweep_in_double.suits(dense.size + codes.size):
        return None
    weights = np.empty(0) if block.weights is None else for_kernel(block.weights)
    offset = np.empty(0) if block.offset is None else for_kernel(block.offset)
    unsigned = for_kernel(codes, np.int32).view(np.uint32)
    y, base = for_kernel(y), for_kernel(base)
    if precision == "double":
        return _sweep_in_double(dense, unsigned, y, weights, offset, block.bounds, shares, base)
    rounded = numbers.rounded if precision == "kept" else np.empty((0, 0), np.float32)
    return _sweep_in_single(dense, unsigned, y, weights, offset, block.bounds, shares, base, rounded)


@kernel(f"({_ARGUMENTS})", reordered=True, in_python=False)
def _sweep_in_double(
    dense: Floats, codes: Ints, y: Floats, weights: Floats, offset: Floats, bounds: Ints, shares: Floats, base: Floats
) -> Sums:
    powers = np.empty(_TILE, np.int64)
    return _sweep(dense, codes, y, weights, offset, bounds, shares, base, powers, dense)


@kernel(f"({_ARGUMENTS}, f4[:, ::1])", reordered=True, in_python=False)
def _sweep_in_single(
    dense: Floats,
    codes: Ints,
    y: Floats,
    weights: Floats,
    offset: Floats,
    bounds: Ints,
    shares: Floats,
    base: Floats,
    rounded: Floats,
) -> Sums:
    powers = np.empty(_TILE, np.int32)
    return _sweep(dense, codes, y, weights, offset, bounds, shares, base.astype(np.float32), powers, rounded)


@subroutine(reordered=True)
def _sweep(
    dense: Floats,
    codes: Ints,
    y: Floats,
    weights: Floats,
    offset: Floats,
    bounds: Ints,
    shares: Floats,
    base: Floats,
    powers: Ints,
    columns_in_type: Floats,
) -> Sums:
    """Works in the type of `base`. If `columns_in_type` is empty, `dense` is rounded to that a tile at a time.

    Empty `weights` stand for all 1, and an empty `offset` for all 0. `powers` holds that type's bits as integers.
    """
    rounds_tiles = len(columns_in_type) == 0
    tile = np.empty((len(dense) if rounds_tiles else 0, _PADDED_TILE), base.dtype)
    value, gradient, square = np.zeros(len(base)), np.zeros(base.shape), np.zeros(len(base))
    scores = np.empty((len(base), _PADDED_TILE), base.dtype)
    signs, row_weights, odds = np.empty(_TILE, base.dtype), np.empty(_TILE, base.dtype), np.empty(_TILE, base.dtype)
    for cell in range(len(bounds) - 1):
        folds = np.flatnonzero(shares[:, cell])
        if not len(folds):
            continue
        for start in range(bounds[cell], bounds[cell + 1], _TILE):
            rows = slice(start, min(start + _TILE, bounds[cell + 1]))
            count = rows.stop - start
            for fold in folds:
                _fill(scores[fold], offset[rows], factor=1.0, if_empty=0.0)
            columns, span = columns_in_type, rows
            if rounds_tiles:
                _round(dense, rows, tile)
                columns, span = tile, slice(0, count)
            _add_scores(columns, span, folds, base, scores)
            for fold in folds:
                _add_levels(codes, rows, base[fold, len(dense) :], scores[fold])
            _set_signs(y[rows], signs)
            for fold in folds:
                _fill(row_weights, weights[rows], factor=shares[fold, cell], if_empty=shares[fold, cell])
                sums = _to_slopes(scores[fold, :count], signs, row_weights, powers, odds)
                value[fold] += sums[0]
                square[fold] += sums[1]
                _add_level_sums(codes[:, rows], scores[fold], gradient[fold, len(dense) :])
            _add_column_sums(columns, span, folds, scores, gradient)
    return value, gradient, square


@subroutine(reordered=True)
def _round(dense: Floats, rows: slice, tile: Floats) -> None:
    for j in range(len(dense)):
        column, rounded = dense[j, rows], tile[j]
        for row in range(len(column)):
            rounded[row] = column[row]


@subroutine(reordered=True)
def _set_signs(y: Floats, signs: Floats) -> None:
    for row in range(len(y)):
        signs[row] = 1 - 2 * y[row]


@subroutine(reordered=True)
def _fill(result: Floats, values: Floats, factor: float, if_empty: float) -> None:
    if len(values):
        for row in range(len(values)):
            result[row] = factor * values[row]
    else:
        for row in range(len(result)):
            result[row] = if_empty


@subroutine(reordered=True)
def _add_scores(dense: Floats, rows: slice, folds: Ints, base: Floats, scores: Floats) -> None:
    """Four columns at a time, which saves three in four of the scores' loads and stores."""
    whole = len(dense) - len(dense) % 4
    for j in range(0, whole, 4):
        x0, x1, x2, x3 = _four_columns(dense, j, rows)
        for fold in folds:
            b0, b1, b2, b3 = base[fold, j], base[fold, j + 1], base[fold, j + 2], base[fold, j + 3]
            z = scores[fold]
            if b0 or b1 or b2 or b3:
                for row in range(len(x0)):
                    z[row] += b0 * x0[row] + b1 * x1[row] + b2 * x2[row] + b3 * x3[row]
    for fold in folds:
        z = scores[fold]
        for j in range(whole, len(dense)):
            x0, b0 = dense[j, rows], base[fold, j]
            for row in range(len(x0)):
                z[row] += b0 * x0[row]


@subroutine(reordered=True)
def _add_levels(codes: Ints, rows: slice, of_level: Floats, z: Floats) -> None:
    for term in range(len(codes)):
        levels = codes[term, rows]
        for row in range(len(levels)):
            z[row] += of_level[levels[row]]


@subroutine(reordered=True)
def _to_slopes(z: Floats, signs: Floats, weights: Floats, powers: Ints, odds: Floats) -> tuple[float, float]:
    """Replaces each score by the weighted derivative of its loss. Returns the sums of the loss and its square slope.

    exp and log1p are written out, since calls to the C library's cannot be vectorised. exp(-|z|) is a power of two,
    made from its bits, times a Taylor series. log(1 + s) is the series of 2 atanh(s / (2 + s)).
    """
    # A plain constant would turn single precision to double.
    real = z.dtype.type
    zero, one, two, log_two, per_log_two = real(0), real(1), real(2), real(math.log(2)), real(1 / math.log(2))
    limits = np.finfo(z.dtype)
    # Single precision needs fewer terms, and reaches the slow subnormal numbers sooner.
    exp_skipped, atanh_skipped, least_exponent = (6, 10, real(-30)) if limits.bits == 32 else (0, 0, real(-700))
    for row in range(len(z)):
        exponent = max(-abs(z[row]), least_exponent)
        halvings = np.rint(exponent * per_log_two)
        rest = exponent - halvings * log_two
        series = zero
        for term in range(exp_skipped, len(_EXP_SERIES)):
            series = series * rest + real(_EXP_SERIES[term])
        odds[row] = series
        powers[row] = (np.int32(halvings) + limits.maxexp - 1) << limits.nmant
    powers_of_two = powers.view(z.dtype)
    loss = square = zero
    for row in range(len(z)):
        small = odds[row] * powers_of_two[row]
        wrong = signs[row] * z[row]
        reciprocal = one / ((one + small) * (two + small))
        ratio = small * (one + small) * reciprocal
        series = zero
        for term in range(atanh_skipped, len(_ATANH_SERIES)):
            series = series * (ratio * ratio) + real(_ATANH_SERIES[term])
        slope = signs[row] * (one if wrong > zero else small) * (two + small) * reciprocal
        weight = weights[row]
        # A row without weight counts 0, even if its score is infinite.
        loss += weight * (ratio * series + (zero if wrong <= zero else wrong)) if weight else zero
        z[row] = weight * slope if weight else zero
        square += weight * slope * slope if weight else zero
    return float(loss), float(square)


@subroutine(reordered=True)
def _add_column_sums(dense: Floats, rows: slice, folds: Ints, slopes: Floats, gradient: Floats) -> None:
    zero = dense.dtype.type(0)
    whole = len(dense) - len(dense) % 4
    for j in range(0, whole, 4):
        x0, x1, x2, x3 = _four_columns(dense, j, rows)
        for fold in folds:
            slope = slopes[fold]
            s0 = s1 = s2 = s3 = zero
            for row in range(len(x0)):
                s0 += slope[row] * x0[row]
                s1 += slope[row] * x1[row]
                s2 += slope[row] * x2[row]
                s3 += slope[row] * x3[row]
            for place, total in enumerate((s0, s1, s2, s3)):
                gradient[fold, j + place] += total
    for fold in folds:
        slope = slopes[fold]
        for j in range(whole, len(dense)):
            x0, s0 = dense[j, rows], zero
            for row in range(len(x0)):
                s0 += slope[row] * x0[row]
            gradient[fold, j] += s0


@subroutine(reordered=True)
def _add_level_sums(levels: Ints, slopes: Floats, of_level: Floats) -> None:
    """A row's terms in turn, since the next row often has the same level, and would wait for this one's sum."""
    if not len(levels):
        return
    for row in range(levels.shape[1]):
        of_row = slopes[row]
        for term in range(len(levels)):
            of_level[levels[term, row]] += of_row


@subroutine(reordered=True)
def _four_columns(dense: Floats, first: int, rows: slice) -> tuple[Floats, Floats, Floats, Floats]:
    return dense[first, rows], dense[first + 1, rows], dense[first + 2, rows], dense[first + 3, rows]
