"""The ways in which a block holds its columns: dense, coded or sparse.

A group is n rows of some consecutive base columns, X. It numbers them from 0, and knows nothing of the other groups.
A new kind needs only `width`, `take`, `squared` and `rows`. It overrides the products that it can do faster.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from app.compute.arrays import Floats, Ints, for_kernel
from app.compute.kernels import kernel
from app.threads import Lazy

# Weighted copies of this many numbers stay in the processor's cache.
_CHUNK = 1 << 17
_TILE_ROWS = 2048
# NumPy releases the GIL only for a product with this many entries.
_GIL_FREE_ENTRIES = 501


class Group(ABC):
    width: int

    @abstractmethod
    def take(self, rows: slice | Ints) -> "Group": ...

    @abstractmethod
    def squared(self) -> "Group":
        """With the square of every entry."""

    @abstractmethod
    def rows(self) -> Floats | csr_array:
        """X, (n, width). It is a dense array only if the group is dense."""

    def scores(self, coefficients: Floats) -> Floats:
        """(m, width) coefficients times X', giving a new (m, n) array."""
        return np.ascontiguousarray(coefficients @ self.rows().T)

    def scores_keeping_ties(self, coefficients: Floats) -> Floats:
        """As `scores`, where equal rows must get equal scores."""
        return self.scores(coefficients)

    def column_sums(self, row_values: Floats) -> Floats:
        """(m, n) values times X, giving (m, width): the transpose of `scores`."""
        return row_values @ self.rows()

    def diagonal(self, row_weights: Floats) -> Floats:
        """Of X'WX for each of m rows of weights, giving (m, width)."""
        return self.squared().column_sums(row_weights)

    def gram(self, weights: Floats | None) -> Floats:
        """X'WX, for weights that are not negative. It is dense, so only a narrow group can afford it."""
        return self.cross(self, weights)

    def cross(self, other: "Group", weights: Floats | None) -> Floats:
        """X'WY, for the columns Y of another group."""
        weighted = other.rows() if weights is None else other.rows() * weights[:, None]
        return as_array(self.rows().T @ weighted)

    def add_combinations(self, combinations: csr_array, rows: Ints, result: Floats) -> None:
        """Adds (m, width) combinations of the columns, at some of the rows, to the (m, rows) `result`."""
        result += as_array(combinations @ self.take(rows).rows().T)


@dataclass
class Dense(Group):
    columns: Floats
    """(width, n)."""
    low: Floats | None = None
    """In exact blocks only: what rounding took from `columns`."""

    def __post_init__(self) -> None:
        self.width = len(self.columns)

    @Lazy
    def rounded(self) -> Floats:
        """The columns in single precision."""
        return self.columns.astype(np.float32, order="C")

    def take(self, rows: slice | Ints) -> "Dense":
        return Dense(_take(self.columns, rows), None if self.low is None else _take(self.low, rows))

    def squared(self) -> "Dense":
        return Dense(self.columns**2)

    def rows(self) -> Floats:
        return self.columns.T

    def scores(self, coefficients: Floats) -> Floats:
        return coefficients @ self.columns

    def scores_keeping_ties(self, coefficients: Floats) -> Floats:
        """BLAS rounds a row by its place, which would move an AUC."""
        result = np.zeros((len(coefficients), self.columns.shape[1]))
        _accumulate(self.columns, for_kernel(coefficients), result)
        return result

    def column_sums(self, row_values: Floats) -> Floats:
        """A small result is added up from runs of rows, so that other threads can work meanwhile."""
        n_runs = 1 + _GIL_FREE_ENTRIES // (len(row_values) * self.width)
        length = row_values.shape[1] // n_runs
        if n_runs == 1 or length < 128:
            return row_values @ self.columns.T
        end = n_runs * length
        values = row_values[:, :end].reshape(-1, n_runs, length).swapaxes(0, 1)
        columns = self.columns[:, :end].reshape(-1, n_runs, length).swapaxes(0, 1)
        return (values @ columns.mT).sum(axis=0) + row_values[:, end:] @ self.columns[:, end:].T

    def gram(self, weights: Floats | None) -> Floats:
        """NumPy takes a matrix times its own transpose to `syrk`, which halves the work."""
        if weights is None:
            return self.columns @ self.columns.T
        roots = np.sqrt(weights)
        step = max(_CHUNK // max(self.width, 1), _TILE_ROWS)
        result = np.zeros((self.width, self.width))
        for start in range(0, len(roots), step):
            weighted = self.columns[:, start : start + step] * roots[start : start + step]
            result += weighted @ weighted.T
        return result

    def add_combinations(self, combinations: csr_array, rows: Ints, result: Floats) -> None:
        """The rows are picked from the product, since it may use few of many columns."""
        step = 1 + 4 * _CHUNK // max(self.columns.shape[1], 1)
        for start in range(0, len(result), step):
            result[start : start + step] += (combinations[start : start + step] @ self.columns).take(rows, axis=1)


@dataclass
class Coded(Group):
    """Terms that each have one non-zero column in every row, as a label does. No two terms share a column."""

    codes: Ints
    """(terms, n) int32: that column."""
    width: int
    values: Floats | None = None
    """(terms, n): what it holds. None when all are 1."""

    def take(self, rows: slice | Ints) -> "Coded":
        values = None if self.values is None else _take(self.values, rows)
        return Coded(_take(self.codes, rows), self.width, values)

    def squared(self) -> "Coded":
        return self if self.values is None else Coded(self.codes, self.width, self.values**2)

    def rows(self) -> csr_array:
        n_terms, n_rows = self.codes.shape
        values = np.ones(self.codes.size) if self.values is None else self.values.T.ravel()
        return csr_array((values, self.codes.T.ravel(), np.arange(n_rows + 1) * n_terms), (n_rows, self.width))

    def scores(self, coefficients: Floats) -> Floats:
        result = np.zeros((len(coefficients), self.codes.shape[1]))
        _gather(*self._for_kernels(), for_kernel(coefficients), result)
        return result

    def column_sums(self, row_values: Floats) -> Floats:
        result = np.zeros((len(row_values), self.width))
        self.add_column_sums(row_values, result)
        return result

    def add_column_sums(self, row_values: Floats, sums: Floats) -> None:
        _scatter(*self._for_kernels(), for_kernel(row_values), sums)

    def gram(self, weights: Floats | None) -> Floats:
        half = np.zeros((self.width, self.width))
        _count_pairs(*self._for_kernels(), self._or_ones(weights), half)
        return half + half.T

    def cross(self, other: Group, weights: Floats | None) -> Floats:
        if not isinstance(other, Dense):
            return super().cross(other, weights)
        result = np.zeros((self.width, other.width))
        _sum_rows(*self._for_kernels(), self._or_ones(weights), for_kernel(other.rows()), result)
        return result

    def _for_kernels(self) -> tuple[Ints, Floats]:
        """Unsigned codes need no check for a negative index. Empty values stand for all 1."""
        values = np.empty((0, 0)) if self.values is None else for_kernel(self.values)
        return for_kernel(self.codes, np.int32).view(np.uint32), values

    def _or_ones(self, weights: Floats | None) -> Floats:
        return np.ones(self.codes.shape[1]) if weights is None else for_kernel(weights)


@dataclass
class Sparse(Group):
    """Any number of non-zero columns in a row, as the words of a text have."""

    matrix: csr_array
    """(n, width)."""

    def __post_init__(self) -> None:
        self.width = self.matrix.shape[1]

    def take(self, rows: slice | Ints) -> "Sparse":
        return Sparse(self.matrix[rows])

    def squared(self) -> "Sparse":
        return Sparse(self.matrix.power(2))

    def rows(self) -> csr_array:
        return self.matrix


def _take(array: Floats | Ints, rows: slice | Ints) -> Any:
    """Rows are the last axis. Indexing by an array would put that axis first in memory."""
    return array[..., rows] if isinstance(rows, slice) else array.take(rows, axis=-1)


def as_array(matrix: Any) -> Floats:
    return matrix.toarray() if issparse(matrix) else matrix


@kernel("void(f8[:, :], f8[:, ::1], f8[:, ::1])")
def _accumulate(columns: Floats, coefficients: Floats, result: Floats) -> None:
    for start in range(0, columns.shape[1], _TILE_ROWS):
        for column in range(len(columns)):
            # This is a view. The call tells the compiler that it has no gaps.
            values = np.ascontiguousarray(columns[column, start : start + _TILE_ROWS])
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


@kernel("void(u4[:, ::1], f8[:, ::1], f8[::1], f8[:, ::1], f8[:, ::1])")
def _sum_rows(codes: Ints, values: Floats, weights: Floats, dense_rows: Floats, result: Floats) -> None:
    for term in range(len(codes)):
        for row, code in enumerate(codes[term]):
            weight = weights[row] * values[term, row] if len(values) else weights[row]
            for column in range(dense_rows.shape[1]):
                result[code, column] += weight * dense_rows[row, column]


@kernel("void(u4[:, ::1], f8[:, ::1], f8[::1], f8[:, ::1])")
def _count_pairs(codes: Ints, values: Floats, weights: Floats, result: Floats) -> None:
    """Adds the products on one side of the diagonal, and half of those on it."""
    for term in range(len(codes)):
        weighted = weights * values[term] if len(values) else weights
        for other in range(term + 1):
            share = 0.5 if other == term else 1.0
            for row, code in enumerate(codes[other]):
                product = weighted[row] * values[other, row] if len(values) else weighted[row]
                result[codes[term, row], code] += share * product
