"""A design, its folds and a loss: everything that a solver needs but the lambdas."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design import products
from app.compute.design.blocks import MemoryBlocks
from app.compute.design.groups import Dense
from app.compute.design.matrix import Design, DesignBlock, Fold
from app.compute.design.moments import Moments, cell_sums, merge
from app.compute.design.pieces import weights_of
from app.compute.design.scaling import Scaling, standardise
from app.compute.design.shape import RowEntries, suits_moments
from app.compute.losses import Loss, OneVsRest
from app.compute.penalties import Penalty

_KEPT_NUMBERS = 2**20
"""Up to so many in all, the folds' rows are kept, since a search asks for them at each stage and for each class."""


@dataclass(frozen=True)
class FoldRows:
    """One fold's training rows, in memory. Rows without weight are left out."""

    columns: Floats
    """(P, n), standardised. A column that is not free is 0."""
    y: Floats
    weights: Floats
    """Class weights included, and summing to 1."""
    offset: Floats
    numbers: Ints
    """Each row's number in the dataset."""


class Problem:
    """Folds are named by their position in `folds`, and coefficients belong to a fold's standardised columns."""

    def __init__(
        self,
        design: Design,
        folds: Sequence[Fold],
        loss: Loss,
        *,
        intercept: bool,
        standardize: bool,
        moments: bool = True,
    ) -> None:
        """`moments` is false where least squares will not be solved from them."""
        self.design = design
        self.folds = list(folds)
        self.loss = loss
        self.intercept = intercept
        self.standardize = standardize
        self.size: int = max(fold.columns.shape[1] for fold in folds)
        """P. Narrower folds are padded with columns that are not free."""
        self.scalings = self._standardise(moments=moments)
        self.dependences: list[dict[bool, Any]] = [{} for _ in folds]
        """What `collinearity` has found for each fold. Selections share it."""
        self.null_intercepts: list[dict[tuple[int | None, float], Floats]] = [{} for _ in folds]
        """Each fold's last intercept-only fits, which `Objective` keeps and starts from. Selections share them."""
        self._keeps_rows = len(folds) * self.n_rows * self.size <= _KEPT_NUMBERS
        self._kept_rows: list[list[FoldRows]] = [[] for _ in folds]
        """Each fold's rows once they are read, in a list so that selections share them."""
        self._units = [np.ones(self.size) if standardize else scaling.scale for scaling in self.scalings]
        self.positive: int | None = None
        """In one-vs-rest, the class that the loss sees as 1."""

    @property
    def n_rows(self) -> int:
        """The rows of all cells, so the same for any selection of folds."""
        return int(self.design.cell_rows.sum())

    def select(self, folds: Sequence[int] | Ints) -> "Problem":
        chosen = self.with_loss(self.loss.select(np.asarray(folds)))
        chosen.folds = [self.folds[fold] for fold in folds]
        chosen.scalings = [self.scalings[fold] for fold in folds]
        chosen.dependences = [self.dependences[fold] for fold in folds]
        chosen.null_intercepts = [self.null_intercepts[fold] for fold in folds]
        chosen._kept_rows = [self._kept_rows[fold] for fold in folds]
        chosen._units = [self._units[fold] for fold in folds]
        return chosen

    def with_loss(self, loss: Loss) -> "Problem":
        changed = copy(self)
        changed.loss = loss
        return changed

    def against_rest(self, positive: int) -> "Problem":
        assert isinstance(self.loss, OneVsRest)
        binary = self.with_loss(self.loss.binary)
        binary.positive = positive
        return binary

    def penalty(self, fold: int, l1: float = 1, l2: float = 1) -> Penalty:
        """With weights (P,), which allow for each column's factor and for the scale that the penalty sees."""
        given = self.folds[fold].factors
        factors = np.zeros(self.size)
        factors[1 : len(given)] = given[1:]
        unit = self._units[fold]
        return Penalty(l1 * factors / unit, l2 * factors / unit**2)

    def moments(self, fold: int) -> Moments:
        return merge(self.design, self.folds[fold].train, self.scalings[fold])

    def to_base(self, fold: int, coefficients: Floats) -> Floats:
        """(..., P) coefficients as (..., q) coefficients of the blocks' base columns."""
        base = self.scalings[fold].to_base @ coefficients.reshape(-1, self.size).T
        return np.ascontiguousarray(base.T).reshape(*coefficients.shape[:-1], -1)

    def rows(self, fold: int, chosen: Ints | None = None) -> FoldRows:
        """With all the columns, or only the `chosen` ones. Callers must not change them."""
        if self._keeps_rows and chosen is None:
            kept = self._kept_rows[fold]
            if not kept:
                kept.append(self._read_rows(fold, None))
            rows = kept[0]
        else:
            rows = self._read_rows(fold, chosen)
        return rows if self.positive is None else replace(rows, y=(rows.y == self.positive).astype(float))

    def _read_rows(self, fold: int, chosen: Ints | None) -> FoldRows:
        to_base = self.scalings[fold].to_base
        from_base = (to_base if chosen is None else to_base[:, chosen]).T
        train = self.folds[fold].train
        capacity = int(self.design.cell_rows[train].sum())
        columns: Floats = np.empty((from_base.shape[0], capacity))
        vectors = []
        filled = 0
        for block_columns, block_vectors in self.design.blocks.map(_training_rows, train, from_base):
            count = block_columns.shape[1]
            if count == capacity:
                columns = block_columns  # Saves a copy.
            else:
                columns[:, filled : filled + count] = block_columns
            vectors.append(block_vectors)
            filled += count
        y, weights, offset, numbers = (np.concatenate(each, axis=-1) for each in zip(*vectors, strict=True))
        if (class_weights := self.folds[fold].class_weights) is not None:
            weights = weights * class_weights[y.astype(int)]
        return FoldRows(np.ascontiguousarray(columns[:, :filled]), y, weights / weights.sum(), offset, numbers)

    def column_sums(self, fold: int, rows: FoldRows, values: Floats) -> Floats:
        """(m, n) values for `rows` times all the fold's columns, giving (m, P), without forming those columns."""
        by_number = np.zeros((len(values), rows.numbers.max() + 2))
        by_number[:, rows.numbers] = values
        return (self.scalings[fold].to_base.T @ self.design.blocks.total(_column_sums, by_number).T).T

    def subproblem(self, rows: FoldRows, factors: Floats, scale: Floats | None = None) -> "Problem":
        """The same loss on other standardised columns, as one fold. The penalty sees coefficients over `scale`."""
        size, n_rows = rows.columns.shape
        free = np.count_nonzero(rows.columns, axis=1) > 0
        columns = Dense(np.vstack([np.ones(n_rows), rows.columns[1:]]))
        bounds = np.array([0, n_rows])
        blocks = MemoryBlocks([DesignBlock([columns], rows.y, rows.weights, rows.offset, bounds, np.arange(n_rows))])
        zeros, ones = np.zeros(size), np.ones(size)
        constant = np.eye(1, size)[0]
        y_shift = float(np.mean((rows.y - rows.offset) @ rows.weights))
        identity = csc_array((free.astype(float), np.arange(size), np.arange(size + 1)), (size, size))

        other = copy(self)
        other.design = Design(blocks, size, RowEntries(size, 0), zeros, y_shift, np.array([n_rows]), lambda: blocks)
        other.folds = [Fold(np.array([True]), np.array([False]), identity, factors)]
        other.scalings = [Scaling(constant, std=ones - constant, centre=zeros, scale=ones, free=free, to_base=identity)]
        other.dependences = [{}]
        other.null_intercepts = [{}]
        other._keeps_rows = False
        other._kept_rows = [[]]
        other._units = [ones if scale is None else scale]
        other.size = size
        other.positive = None
        return other

    def _standardise(self, *, moments: bool) -> list[Scaling]:
        # Least squares will need the Gram matrices, which come from the same pass.
        gram = moments and self.loss.least_squares and suits_moments(self.n_rows, self.size)
        sums = cell_sums(self.design, gram=gram)
        scalings = []
        for fold in self.folds:
            share = fold.train / (fold.train @ sums.weight)
            means = share @ sums.first, share @ sums.second
            scalings.append(
                standardise(fold.columns, self.design.shift, *means, intercept=self.intercept, size=self.size)
            )
        return scalings


def _training_rows(block: DesignBlock, train: Bools, from_base: csr_array) -> tuple[Floats, list[NDArray[Any]]]:
    """The standardised columns, and the other fields of `FoldRows`."""
    weights = weights_of(block)
    keep = np.flatnonzero(np.repeat(train, np.diff(block.bounds)) & (weights > 0))
    columns = products.combined(block, from_base, keep)
    offset = np.zeros(len(block.y)) if block.offset is None else block.offset
    return columns, [block.y[keep].astype(float), weights[keep], offset[..., keep], block.rows[keep].astype(int)]


def _column_sums(block: DesignBlock, by_number: Floats) -> Floats:
    """Rows past the last of `by_number` take its value, which is 0."""
    return products.column_sums(block, by_number.take(block.rows, axis=1, mode="clip"))
