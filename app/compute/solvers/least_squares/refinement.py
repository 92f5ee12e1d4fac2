"""Iterative refinement of unpenalised least squares, on the original scale.

Coefficients, residuals and the gradient are held to about 32 digits. The steps need few: they come from the fold's
whitened columns. The limit is the exact solution for the data as stored, however large the residuals.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from app.compute.arrays import EPSILON, Bools, Floats, Ints, for_kernel
from app.compute.collinearity import Dependence
from app.compute.design import exact
from app.compute.design.matrix import DesignBlock
from app.compute.design.pieces import pieces, weights_of
from app.compute.kernels import kernel
from app.compute.problem import Problem

_MAX_PASSES = 20
# Independent running sums, so that the compiler can use vector instructions.
_LANES = 64


@dataclass
class Refined:
    dependence: Dependence
    original: exact.Pair
    mean_square: float = np.inf
    """Of the residuals."""
    passes: int = 0
    last_move: float = np.inf


@dataclass(frozen=True)
class _Sums:
    gradient: exact.Pair
    """(F, q): the base columns times the weighted residuals."""
    squares: Floats
    weight: Floats

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(exact.add(self.gradient, other.gradient), self.squares + other.squares, self.weight + other.weight)


def refine(problem: Problem, fits: dict[int, Refined]) -> None:
    """Improves each fold's fit in place. A pass serves all the folds that still gain from it."""
    blocks = problem.design.exact_blocks()
    going = list(fits)
    while going:
        train = np.array([problem.folds[fold].train for fold in going])
        base = np.array([[_to_base(problem, fold, part) for part in fits[fold].original] for fold in going])
        sums = blocks.total(_residual_sums, train, base)
        gradients = sums.gradient[0] / sums.weight[:, None]
        squares = sums.squares / sums.weight
        going = [fold for i, fold in enumerate(going) if _step(problem, fold, fits[fold], gradients[i], squares[i])]


def _to_base(problem: Problem, fold: int, original: Floats) -> Floats:
    columns = problem.folds[fold].columns
    return columns @ original[: columns.shape[1]]


def _step(problem: Problem, fold: int, fit: Refined, base_gradient: Floats, mean_square: float) -> bool:
    """Improves `fit`, and says whether another pass would help."""
    scaling = problem.scalings[fold]
    columns = problem.folds[fold].columns
    found = fit.dependence
    gradient = np.zeros(problem.size)
    gradient[: columns.shape[1]] = base_gradient @ columns
    whitened = ((gradient - scaling.centre * gradient[0]) / scaling.scale) @ found.root
    move = float(np.linalg.norm(whitened))
    fit.passes += 1
    if not move < fit.last_move:
        fit.mean_square = min(mean_square, fit.mean_square)
        return False
    directions = scaling.to_original(found.root.T)
    fit.original = exact.add(fit.original, (whitened @ directions, np.zeros(problem.size)))
    fit.mean_square = max(mean_square - move**2, 0)
    fit.last_move = move

    # Centring loses digits of its own, in proportion to the size of the uncentred columns.
    remaining = move * (found.error + np.linalg.norm(found.rounding[:, None] * found.root))
    errors = remaining * np.linalg.norm(directions, axis=0)
    # A coefficient whose true value is 0 never reaches a small relative error.
    floor = EPSILON * np.abs(fit.original[0] * scaling.scale).max() / scaling.scale
    return fit.passes < _MAX_PASSES and bool((errors > EPSILON * np.maximum(np.abs(fit.original[0]), floor)).any())


def _residual_sums(block: DesignBlock, train: Bools, base: Floats) -> _Sums:
    """`base` is (F, 2, q): each fold's coefficients of the unshifted base columns, as a pair."""
    gradient = np.zeros(base.shape)
    totals = np.zeros((2, len(base)))
    for fold, cells in enumerate(train):
        for piece in pieces(block, cells):
            assert piece.low is not None
            weights = for_kernel(weights_of(piece))
            y = for_kernel(piece.y)
            values = for_kernel(np.ones(piece.codes.shape) if piece.values is None else piece.values)
            columns = for_kernel(piece.dense), for_kernel(piece.low), for_kernel(piece.codes, np.int32), values
            residual = np.array(exact.two_sum(y, np.zeros(len(y)) if piece.offset is None else -piece.offset))
            _subtract_scores(*columns, base[fold], residual)
            totals[:, fold] += weights @ residual[0] ** 2, weights.sum()
            _add_column_sums(*columns, weights, residual, gradient[fold])
    return _Sums(exact.two_sum(gradient[:, 0], gradient[:, 1]), *totals)


def _declare_fused_multiply_add(_context: Any, _a: Any, _b: Any, _c: Any) -> Any:
    """a * b + c with one rounding. Processors without the instruction get the C library's."""
    return types.float64(types.float64, types.float64, types.float64), lambda _, builder, __, args: builder.fma(*args)


_fused_multiply_add: Any = intrinsic(_declare_fused_multiply_add)
_two_sum: Any = njit(exact.two_sum)


@njit(nogil=True, cache=True)
def _add_product(high: float, low: float, a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    """(high, low) + (a, a_low) × (b, b_low), as a pair."""
    product = a * b
    total, error = _two_sum(high, product)
    return total, low + (error + _fused_multiply_add(a, b, -product) + (a * b_low + a_low * b))


@kernel("void(f8[:, ::1], f8[:, ::1], i4[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1])", leaf=False)
def _subtract_scores(dense: Floats, dense_low: Floats, codes: Ints, values: Floats, base: Floats, out: Floats) -> None:
    high, low = out[0], out[1]
    for j in range(len(dense)):
        column, column_low = dense[j], dense_low[j]
        b, b_low = -base[0, j], -base[1, j]
        for i in range(len(high)):
            high[i], low[i] = _add_product(high[i], low[i], column[i], column_low[i], b, b_low)
    for term in range(len(codes)):
        for i, j in enumerate(codes[term]):
            high[i], low[i] = _add_product(high[i], low[i], values[term, i], 0.0, -base[0, j], -base[1, j])
    for i in range(len(high)):
        high[i], low[i] = _two_sum(high[i], low[i])


@kernel("void(f8[:, ::1], f8[:, ::1], i4[:, ::1], f8[:, ::1], f8[::1], f8[:, ::1], f8[:, ::1])", leaf=False)
def _add_column_sums(
    dense: Floats, dense_low: Floats, codes: Ints, values: Floats, weights: Floats, residual: Floats, out: Floats
) -> None:
    r, r_low = np.empty(len(weights)), np.empty(len(weights))
    for i in range(len(weights)):
        r[i], r_low[i] = _add_product(0.0, 0.0, weights[i], 0.0, residual[0, i], residual[1, i])
    for j in range(len(dense)):
        high, low = np.zeros(_LANES), np.zeros(_LANES)
        for start in range(0, len(r), _LANES):
            a, a_low = dense[j, start:], dense_low[j, start:]
            b, b_low = r[start:], r_low[start:]
            for i in range(min(_LANES, len(b))):
                high[i], low[i] = _add_product(high[i], low[i], a[i], a_low[i], b[i], b_low[i])
        for i in range(_LANES):
            out[0, j], out[1, j] = _add_product(out[0, j], out[1, j], high[i], low[i], 1.0, 0.0)
    for term in range(len(codes)):
        for i, j in enumerate(codes[term]):
            out[0, j], out[1, j] = _add_product(out[0, j], out[1, j], values[term, i], 0.0, r[i], r_low[i])
