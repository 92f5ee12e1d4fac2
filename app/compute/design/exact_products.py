"""Products with an exact block's columns, to about 32 digits. The first axis of each array is a pair (high, low)."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from scipy.sparse import coo_array

from app.compute.arrays import Floats, Ints, for_kernel
from app.compute.design import exact
from app.compute.design.groups import Dense, Group
from app.compute.design.matrix import DesignBlock
from app.compute.kernels import kernel, subroutine

# Independent running sums, so that the compiler can use vector instructions.
_LANES = 64


def residuals(block: DesignBlock, coefficients: Floats) -> exact.Pair:
    """y less the offset and the scores, for (2, q) coefficients."""
    offset = np.zeros(len(block.y)) if block.offset is None else block.offset
    total = np.array(exact.two_sum(block.y, -offset))
    for group, span in block.spans():
        negated = for_kernel(-coefficients[:, span])
        if isinstance(group, Dense):
            _add_scores(*_halves(group), negated, total)
        else:
            rows, columns, values = _entries(group)
            _add_entries(values, columns, negated, rows, total)
    return exact.two_sum(*total)


def column_sums(block: DesignBlock, row_values: exact.Pair) -> exact.Pair:
    by_row = np.array(row_values)
    sums = [np.zeros((2, group.width)) for group in block.groups]
    for group, total in zip(block.groups, sums, strict=True):
        if isinstance(group, Dense):
            _add_column_sums(*_halves(group), by_row, total)
        else:
            rows, columns, values = _entries(group)
            _add_entries(values, rows, by_row, columns, total)
    return exact.two_sum(*np.hstack(sums))


def _halves(group: Dense) -> exact.Pair:
    return for_kernel(group.columns), np.zeros(group.columns.shape) if group.low is None else for_kernel(group.low)


def _entries(group: Group) -> tuple[Ints, Ints, Floats]:
    entries = coo_array(group.rows())
    return for_kernel(entries.row, np.int32), for_kernel(entries.col, np.int32), for_kernel(entries.data)


def _declare_fused_multiply_add(_context: Any, _a: Any, _b: Any, _c: Any) -> Any:
    """a * b + c with one rounding. Processors without the instruction get the C library's."""
    return types.float64(types.float64, types.float64, types.float64), lambda _, builder, __, args: builder.fma(*args)


_fused_multiply_add: Any = intrinsic(_declare_fused_multiply_add)
_two_sum = subroutine(reordered=False)(exact.two_sum)


@subroutine(reordered=False)
def _add_product(high: float, low: float, a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    """(high, low) + (a, a_low) × (b, b_low), as a pair."""
    product = a * b
    total, error = _two_sum(high, product)
    return total, low + (error + _fused_multiply_add(a, b, -product) + (a * b_low + a_low * b))


@kernel("void(f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1])", in_python=False)
def _add_scores(columns: Floats, columns_low: Floats, coefficients: Floats, total: Floats) -> None:
    high, low = total[0], total[1]
    for j in range(len(columns)):
        a, a_low = columns[j], columns_low[j]
        b, b_low = coefficients[0, j], coefficients[1, j]
        for i in range(len(high)):
            high[i], low[i] = _add_product(high[i], low[i], a[i], a_low[i], b, b_low)


@kernel("void(f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1])", in_python=False)
def _add_column_sums(columns: Floats, columns_low: Floats, by_row: Floats, total: Floats) -> None:
    for j in range(len(columns)):
        high, low = np.zeros(_LANES), np.zeros(_LANES)
        for start in range(0, by_row.shape[1], _LANES):
            a, a_low = columns[j, start:], columns_low[j, start:]
            b, b_low = by_row[0, start:], by_row[1, start:]
            for i in range(min(_LANES, len(b))):
                high[i], low[i] = _add_product(high[i], low[i], a[i], a_low[i], b[i], b_low[i])
        for i in range(_LANES):
            total[0, j], total[1, j] = _add_product(total[0, j], total[1, j], high[i], low[i], 1.0, 0.0)


@kernel("void(f8[::1], i4[::1], f8[:, ::1], i4[::1], f8[:, ::1])", in_python=False)
def _add_entries(values: Floats, sources: Ints, vector: Floats, targets: Ints, total: Floats) -> None:
    """A sparse matrix times a vector. Each value reads the vector at its source, and adds to its target."""
    for k, value in enumerate(values):
        i, j = targets[k], sources[k]
        total[0, i], total[1, i] = _add_product(total[0, i], total[1, i], value, 0.0, vector[0, j], vector[1, j])
