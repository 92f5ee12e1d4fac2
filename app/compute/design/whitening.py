"""Combinations of a fold's columns that are orthonormal over its rows, and weighted Gram matrices in their terms."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from app.compute.arrays import Floats
from app.compute.design import products
from app.compute.design.matrix import DesignBlock


@dataclass(frozen=True)
class GramSum:
    """A partial sum of a weighted Gram matrix. Each part is 0 until a block adds to it."""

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

    def block_grams(self, block: DesignBlock, weights: Floats) -> tuple[GramSum, ...]:
        """Each row has a symmetric matrix of weights, (m, m, n), which may be negative. One sum for each pair."""
        return tuple(self._block_gram(block, weights[pair]) for pair in _pairs(len(weights)))

    def gram(self, totals: tuple[GramSum, ...], outputs: int) -> Floats:
        """(m r, m r), from the sum of `block_grams` over the rows."""
        rank = len(self.base)
        gram = np.empty((outputs, rank, outputs, rank))
        for (first, second), total in zip(_pairs(outputs), totals, strict=True):
            gram[first, :, second] = gram[second, :, first] = self._whiten(total)
        return gram.reshape(outputs * rank, outputs * rank)

    def _block_gram(self, block: DesignBlock, weights: Floats) -> GramSum:
        base: Floats | float = 0.0
        for sign in (1, -1):
            if self.n_stable and (sign * weights).max() > 0:
                base = base + sign * products.gram(block, np.maximum(sign * weights, 0))
        if self.n_stable == len(self.base):
            return GramSum(base)
        return GramSum(base, *row_products(block, self.base[self.n_stable :], weights))

    def _whiten(self, total: GramSum) -> Floats:
        split = self.n_stable
        stable = self.base[:split]
        gram = np.zeros((len(self.base), len(self.base)))
        if isinstance(total.base, np.ndarray):
            gram[:split, :split] = stable @ total.base @ stable.T
        if isinstance(total.cross, np.ndarray):
            gram[split:, :split] = total.cross @ stable.T
            gram[:split, split:] = gram[split:, :split].T
            gram[split:, split:] = total.inner
        return gram


def no_grams(outputs: int) -> tuple[GramSum, ...]:
    """What `Whitening.block_grams` would give for no rows."""
    return (GramSum(),) * len(_pairs(outputs))


def _pairs(outputs: int) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(outputs), 2))


def row_products(block: DesignBlock, combinations: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """U'WZ and U'WU, where U = Z @ combinations.T."""
    columns = products.scores(block, combinations)
    weighted = columns * weights
    return products.column_sums(block, weighted), weighted @ columns.T
