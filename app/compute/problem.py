"""A design, its folds and a loss: everything that a solver needs but the penalty's strength."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csc_array, csr_array

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design import products
from app.compute.design.blocks import MemoryBlocks
from app.compute.design.matrix import Design, DesignBlock, Fold
from app.compute.design.moments import cell_sums
from app.compute.design.scaling import Scaling, standardise
from app.compute.losses import Loss, OneVsRest
from app.compute.penalties import Penalty
from app.compute.solvers.choice import uses_moments

_PIECE_NUMBERS = 1 << 19


@dataclass(frozen=True)
class FoldRows:
    """One fold's training rows, at hand. Rows without weight are left out."""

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
        self, design: Design, folds: Sequence[Fold], loss: Loss, *, intercept: bool, standardize: bool
    ) -> None:
        self.design = design
        self.folds = list(folds)
        self.loss = loss
        self.intercept = intercept
        self.standardize = standardize
        self.size: int = max(fold.columns.shape[1] for fold in folds)
        """P. Narrower folds are padded with columns that are not free."""
        self.scalings = self._standardise()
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

    def unit_penalty(self) -> Penalty:
        """Every fold's penalty at strength (1, 1), with weights (F, 1, P)."""
        weights = np.array([self.penalty_weights(fold, 1, 1) for fold in range(len(self.folds))])
        return Penalty(weights[:, :1], weights[:, 1:])

    def penalty_weights(self, fold: int, l1: float, l2: float) -> tuple[Floats, Floats]:
        """The penalty is sum(l1_j |b_j|) + sum(l2_j b_j²) / 2, for these (P,) vectors."""
        given = self.folds[fold].factors
        factors = np.zeros(self.size)
        factors[1 : len(given)] = given[1:]
        unit = self._units[fold]
        return l1 * factors / unit, l2 * factors / unit**2

    def to_base(self, fold: int, coefficients: Floats) -> Floats:
        """(..., P) coefficients as (..., q) coefficients of the blocks' base columns."""
        base = self.scalings[fold].to_base @ coefficients.reshape(-1, self.size).T
        return np.ascontiguousarray(base.T).reshape(*coefficients.shape[:-1], -1)

    def rows(self, fold: int, chosen: Ints | None = None) -> FoldRows:
        """With all the columns, or only the `chosen` ones."""
        to_base = self.scalings[fold].to_base
        from_base = (to_base if chosen is None else to_base[:, chosen]).T
        train, class_weights = self.folds[fold].train, self.folds[fold].class_weights
        capacity = int(self.design.cell_rows[train].sum())
        columns: Floats = np.empty((from_base.shape[0], capacity))
        vectors, filled = np.empty((4, capacity)), 0
        for block_columns, block_vectors in self.design.blocks.map(_training_rows, train, from_base):
            place = slice(filled, filled + block_columns.shape[1])
            if block_columns.shape[1] == capacity:
                columns = block_columns
            else:
                columns[:, place] = block_columns
            vectors[:, place], filled = block_vectors, place.stop
        y, weights, offset, numbers = vectors[:, :filled]
        if class_weights is not None:
            weights = weights * class_weights[y.astype(int)]
        if self.positive is not None:
            y = (y == self.positive).astype(float)
        return FoldRows(
            np.ascontiguousarray(columns[:, :filled]), y, weights / weights.sum(), offset, numbers.astype(int)
        )

    def column_sums(self, fold: int, rows: FoldRows, values: Floats) -> Floats:
        """(m, n) values for `rows` times all the fold's columns, giving (m, P), without forming those columns."""
        by_number = np.zeros((len(values), rows.numbers.max() + 2))
        by_number[:, rows.numbers] = values
        return (self.scalings[fold].to_base.T @ self.design.blocks.total(_column_sums, by_number).T).T

    def of_rows(self, rows: FoldRows, factors: Floats, scale: Floats | None = None) -> "Problem":
        """The same loss on other standardised columns, as one fold. The penalty sees coefficients over `scale`."""
        size, n_rows = rows.columns.shape
        free = np.count_nonzero(rows.columns, axis=1) > 0
        dense = np.vstack([np.ones(n_rows), rows.columns[1:]])
        codes, bounds = np.empty((0, n_rows), np.int32), np.array([0, n_rows])
        block = DesignBlock(dense, codes, None, size, rows.y, rows.weights, rows.offset, bounds, np.arange(n_rows))
        zeros, ones, y_shift = np.zeros(size), np.ones(size), float(rows.weights @ (rows.y - rows.offset))
        identity = csc_array((free.astype(float), np.arange(size), np.arange(size + 1)), (size, size))

        def exact_blocks() -> MemoryBlocks[DesignBlock]:
            return MemoryBlocks([replace(block, low=np.zeros(dense.shape))])

        other = copy(self)
        other.design = Design(MemoryBlocks([block]), size, zeros, y_shift, bounds[1:], exact_blocks)
        other.folds = [Fold(np.array([True]), np.array([False]), identity, factors)]
        other.scalings = [Scaling(np.eye(1, size)[0], np.append(0, ones[1:]), zeros, ones, free, identity)]
        other.size, other.positive, other._units = size, None, [ones if scale is None else scale]
        return other

    def _standardise(self) -> list[Scaling]:
        sums = cell_sums(self.design, gram=uses_moments(self.loss, self.n_rows, self.size))
        scalings = []
        for fold in self.folds:
            share = fold.train / (fold.train @ sums.weight)
            moments = share @ sums.first, share @ sums.second
            scalings.append(
                standardise(fold.columns, self.design.shift, *moments, intercept=self.intercept, size=self.size)
            )
        return scalings


def _training_rows(block: DesignBlock, train: Bools, from_base: csr_array) -> tuple[Floats, Floats]:
    size, width = len(block.y), len(block.dense)
    weights = np.ones(size) if block.weights is None else block.weights
    keep = np.flatnonzero(np.repeat(train, np.diff(block.bounds)) & (weights > 0))
    columns, from_dense = np.empty((from_base.shape[0], len(keep))), from_base[:, :width]
    step = max(_PIECE_NUMBERS // max(size, 1), 1)
    for start in range(0, len(columns), step):
        columns[start : start + step] = (from_dense[start : start + step] @ block.dense).take(keep, axis=1)
    if len(block.codes):
        codes = block.codes[:, keep]
        values = np.ones(codes.shape) if block.values is None else block.values[:, keep]
        places = codes.ravel(), np.tile(np.arange(len(keep)), len(codes))
        columns += (from_base @ csr_array((values.ravel(), places), (block.width, len(keep)))).toarray()
    offset = np.zeros(size) if block.offset is None else block.offset
    return columns, np.stack([block.y[keep], weights[keep], offset[keep], block.rows[keep]])


def _column_sums(block: DesignBlock, by_number: Floats) -> Floats:
    """Rows past the last of `by_number` take its value, which is 0."""
    return products.column_sums(block, by_number.take(block.rows, axis=1, mode="clip"))
