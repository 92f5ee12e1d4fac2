"""Combinations of a fold's columns that are orthonormal over its rows, and weighted Gram matrices in their terms."""

from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Bools, Floats
from app.compute.design import products
from app.compute.design.matrix import DesignBlock
from app.compute.design.pieces import pieces, weights_of


@dataclass(frozen=True)
class GramSum:
    """Partial sums of weighted Gram matrices, one for each pair of outputs. A part is 0 until a block adds to it."""

    base: Floats | float = 0.0
    """Z'WZ."""
    cross: Floats | float = 0.0
    """U'WZ, for the unstable columns U."""
    inner: Floats | float = 0.0
    """U'WU."""

    def __add__(self, other: "GramSum") -> "GramSum":
        return GramSum(self.base + other.base, self.cross + other.cross, self.inner + other.inner)


@dataclass(frozen=True)
class Whitening:
    """The whitened columns are Z @ base.T. Their weighted mean products form the identity."""

    base: Floats
    """(r, q)."""
    n_stable: int
    """So many, at the start, can come from a Gram matrix of Z. The rest cancel too much, and are formed by row."""

    def block_grams(self, block: DesignBlock, weights: Floats) -> GramSum:
        """Each row has a symmetric matrix of weights, (m, m, n), which may be negative."""
        by_pair = weights[np.triu_indices(len(weights))]
        base = products.grams(block, by_pair) if self.n_stable else 0.0
        if self.n_stable == len(self.base):
            return GramSum(base)
        unstable = self.base[self.n_stable :]
        cross, inner = zip(*(row_products(block, unstable, row_weights) for row_weights in by_pair), strict=True)
        return GramSum(base, np.array(cross), np.array(inner))

    def gram(self, total: GramSum, outputs: int) -> Floats:
        """(m r, m r), from the sum of `block_grams` over the rows."""
        rank, split = len(self.base), self.n_stable
        stable = self.base[:split]
        first, second = np.triu_indices(outputs)
        by_pair = np.zeros((len(first), rank, rank))
        if isinstance(total.base, np.ndarray):
            by_pair[:, :split, :split] = stable @ total.base @ stable.T
        if isinstance(total.cross, np.ndarray):
            by_pair[:, split:, :split] = total.cross @ stable.T
            by_pair[:, :split, split:] = by_pair[:, split:, :split].mT
            by_pair[:, split:, split:] = total.inner
        gram = np.empty((outputs, rank, outputs, rank))
        gram[first, :, second] = gram[second, :, first] = by_pair
        return gram.reshape(outputs * rank, outputs * rank)


def summed_row_products(block: DesignBlock, train: Bools, combinations: Floats) -> tuple[Floats, Floats]:
    """`row_products` over the training cells, at the rows' weights."""
    cross = np.zeros(combinations.shape)
    inner = np.zeros((len(combinations), len(combinations)))
    for piece in pieces(block, train, len(combinations)):
        piece_cross, piece_inner = row_products(piece, combinations, weights_of(piece))
        cross += piece_cross
        inner += piece_inner
    return cross, inner


def row_products(block: DesignBlock, combinations: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """U'WZ and U'WU, where U = Z @ combinations.T."""
    columns = products.scores(block, combinations)
    weighted = columns * weights
    return products.column_sums(block, weighted), weighted @ columns.T
