"""The logistic loss and its gradient in one sweep, a tile of rows at a time, so that a row leaves memory once.

It is a second path, for speed: a logistic elastic net on 100,000 rows of 50 columns takes half the time.
`solvers/smooth/passes.py` says the same in NumPy, for every loss and every group.
"""

import math

import numpy as np

from app.compute.arrays import Floats, Ints, for_kernel
from app.compute.design.groups import Coded, Dense
from app.compute.design.matrix import DesignBlock
from app.compute.kernels import kernel, subroutine

_TILE = 1024
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
_ATANH_SERIES = 2 / np.arange(33, 0, -2)
"""Both from the highest power down, and long enough for the last digit."""


def logistic_sums(block: DesignBlock, y: Floats, shares: Floats, base: Floats) -> tuple[Floats, Floats, Floats] | None:
    """The loss (F,), its gradient (F, q) and its squared derivative (F,), at (F, q) coefficients.

    `shares` (F, C) multiplies the weights in each cell. None if the kernel does not suit the block.
    """
    match block.groups:
        case [Dense(dense)]:
            codes: Ints = np.empty((0, len(y)), np.int32)
        case [Dense(dense), Coded(codes, values=None)]:
            pass
        case _:
            return None
    if not _sweep.suits(dense.size + codes.size):
        return None
    weights = np.empty(0) if block.weights is None else for_kernel(block.weights)
    offset = np.empty(0) if block.offset is None else for_kernel(block.offset)
    unsigned = for_kernel(codes, np.int32).view(np.uint32)
    return _sweep(for_kernel(dense), unsigned, for_kernel(y), weights, offset, block.bounds, shares, for_kernel(base))


@kernel(
    "(f8[:, ::1], u4[:, ::1], f8[::1], f8[::1], f8[::1], i8[:], f8[:, :], f8[:, ::1])", reordered=True, in_python=False
)
def _sweep(
    dense: Floats, codes: Ints, y: Floats, weights: Floats, offset: Floats, bounds: Ints, shares: Floats, base: Floats
) -> tuple[Floats, Floats, Floats]:
    """Empty `weights` stand for all 1, and an empty `offset` for all 0."""
    value, gradient, square = np.zeros(len(base)), np.zeros(base.shape), np.zeros(len(base))
    ones = np.ones(_TILE)
    scores = np.empty((len(base), _TILE))
    powers = np.empty(_TILE, np.int64)
    scratch = np.empty(_TILE)
    for cell in range(len(bounds) - 1):
        folds = np.flatnonzero(shares[:, cell])
        for start in range(bounds[cell], bounds[cell + 1], _TILE):
            stop = min(start + _TILE, bounds[cell + 1])
            for fold in folds:
                for row in range(stop - start):
                    scores[fold, row] = offset[start + row] if len(offset) else 0.0
            _add_scores(dense, codes, start, stop, folds, base, scores)
            tile_weights = weights[start:stop] if len(weights) else ones
            for fold in folds:
                share = shares[fold, cell]
                sums = _to_slopes(scores[fold, : stop - start], y[start:stop], tile_weights, share, powers, scratch)
                value[fold] += sums[0]
                square[fold] += sums[1]
            _add_column_sums(dense, codes, start, stop, folds, scores, gradient)
    return value, gradient, square


@subroutine(reordered=True)
def _add_scores(dense: Floats, codes: Ints, start: int, stop: int, folds: Ints, base: Floats, scores: Floats) -> None:
    """Four columns at a time, which saves three in four of the scores' loads and stores."""
    whole = len(dense) - len(dense) % 4
    for j in range(0, whole, 4):
        x0, x1, x2, x3 = _four_columns(dense, j, start, stop)
        for fold in folds:
            b0, b1, b2, b3 = base[fold, j], base[fold, j + 1], base[fold, j + 2], base[fold, j + 3]
            z = scores[fold]
            if b0 or b1 or b2 or b3:
                for row in range(len(x0)):
                    z[row] += b0 * x0[row] + b1 * x1[row] + b2 * x2[row] + b3 * x3[row]
    for fold in folds:
        z, b = scores[fold], base[fold]
        for j in range(whole, len(dense)):
            x0, b0 = dense[j, start:stop], b[j]
            for row in range(len(x0)):
                z[row] += b0 * x0[row]
        of_level = b[len(dense) :]
        for term in range(len(codes)):
            levels = codes[term, start:stop]
            for row in range(len(levels)):
                z[row] += of_level[levels[row]]


@subroutine(reordered=True)
def _to_slopes(z: Floats, y: Floats, weights: Floats, share: float, powers: Ints, odds: Floats) -> tuple[float, float]:
    """Replaces each score by the weighted derivative of its loss. Returns the sums of the loss and its square slope.

    exp and log1p are written out, since calls to the C library's cannot be vectorised. exp(-|z|) is a power of two,
    made from its bits, times a Taylor series. log(1 + s) is the series of 2 atanh(s / (2 + s)).
    """
    for row in range(len(z)):
        exponent = max(-abs(z[row]), -700.0)
        halvings = np.rint(exponent * (1 / math.log(2)))
        rest = exponent - halvings * math.log(2)
        series = 0.0
        for term in range(len(_EXP_SERIES)):
            series = series * rest + _EXP_SERIES[term]
        odds[row] = series
        powers[row] = np.int64(np.int32(halvings) + 1023) << 52
    powers_of_two = powers.view(np.float64)
    loss = square = 0.0
    for row in range(len(z)):
        small = odds[row] * powers_of_two[row]
        sign = 1 - 2 * y[row]
        wrong = sign * z[row]
        reciprocal = 1 / ((1 + small) * (2 + small))
        ratio = small * (1 + small) * reciprocal
        series = 0.0
        for term in range(len(_ATANH_SERIES)):
            series = series * (ratio * ratio) + _ATANH_SERIES[term]
        slope = sign * (1.0 if wrong > 0 else small) * (2 + small) * reciprocal
        weight = share * weights[row]
        # A row without weight counts 0, even if its score is infinite.
        loss += weight * (ratio * series + (0.0 if wrong <= 0 else wrong)) if weight else 0.0
        z[row] = weight * slope if weight else 0.0
        square += weight * slope * slope if weight else 0.0
    return loss, square


@subroutine(reordered=True)
def _add_column_sums(
    dense: Floats, codes: Ints, start: int, stop: int, folds: Ints, slopes: Floats, gradient: Floats
) -> None:
    whole = len(dense) - len(dense) % 4
    for j in range(0, whole, 4):
        x0, x1, x2, x3 = _four_columns(dense, j, start, stop)
        for fold in folds:
            slope = slopes[fold]
            s0 = s1 = s2 = s3 = 0.0
            for row in range(len(x0)):
                s0 += slope[row] * x0[row]
                s1 += slope[row] * x1[row]
                s2 += slope[row] * x2[row]
                s3 += slope[row] * x3[row]
            for place, total in enumerate((s0, s1, s2, s3)):
                gradient[fold, j + place] += total
    for fold in folds:
        slope, totals = slopes[fold], gradient[fold]
        for j in range(whole, len(dense)):
            x0, s0 = dense[j, start:stop], 0.0
            for row in range(len(x0)):
                s0 += slope[row] * x0[row]
            totals[j] += s0
        # A row's terms in turn, since the next row often has the same level, and would wait for this one's sum.
        levels, of_level = codes[:, start:stop], totals[len(dense) :]
        for row in range(stop - start if len(codes) else 0):
            of_row = slope[row]
            for term in range(len(codes)):
                of_level[levels[term, row]] += of_row


@subroutine(reordered=True)
def _four_columns(dense: Floats, first: int, start: int, stop: int) -> tuple[Floats, Floats, Floats, Floats]:
    rows = slice(start, stop)
    return dense[first][rows], dense[first + 1][rows], dense[first + 2][rows], dense[first + 3][rows]
