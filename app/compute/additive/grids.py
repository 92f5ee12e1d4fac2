"""Where a row falls among the knots of a curve or a pair: the design matrix of linear interpolation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from app.compute.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Ruler:
    """The nodes along one input: its knots, and then one for a missing value, which is NaN."""

    input: int
    knots: Floats
    labelled: bool
    """The knots of a label number its levels. There NaN is a level that was not learned, and has no effect."""

    @property
    def size(self) -> int:
        return len(self.knots) + 1


Grid = tuple[Ruler, ...]
"""One ruler for a curve or a label, two for a pair, and none for the intercept. The last varies fastest."""
Corners = tuple[Ints, Floats]
"""(corners, n): the nodes that each row touches, and its weight on each."""


def shape_of(grid: Grid) -> tuple[int, ...]:
    return tuple(ruler.size for ruler in grid)


def count_nodes(grid: Grid) -> int:
    return math.prod(shape_of(grid))


def corners_on(ruler: Ruler, values: Floats) -> Corners:
    count = len(ruler.knots)
    missing = np.isnan(values)
    if ruler.labelled:
        return np.where(missing, count, values).astype(np.int32)[None], (~missing).astype(float)[None]
    place = np.interp(values, ruler.knots, np.arange(count))
    place[missing] = count
    lower = place.astype(np.int32)
    place -= lower
    return np.array([lower, np.minimum(lower + 1, count)]), np.array([1 - place, place])


def refinement(coarse: Ruler, fine: Ruler) -> Floats:
    """(fine nodes, coarse nodes): gives the same function on a ruler that has all these knots and more."""
    matrix = np.zeros((fine.size, coarse.size))
    for nodes, weights in zip(*corners_on(coarse, np.append(fine.knots, np.nan)), strict=True):
        matrix[np.arange(fine.size), nodes] += weights
    return matrix


class Placement:
    """Some rows on any grid. `x` is (inputs, n)."""

    def __init__(self, x: Floats) -> None:
        self._x = x
        self.n_rows = x.shape[1]
        self._on_ruler: dict[Ruler, Corners] = {}

    def corners(self, grid: Grid) -> Corners:
        n_rows = self.n_rows
        if not grid:
            return np.zeros((1, n_rows), np.int32), np.ones((1, n_rows))
        for ruler in grid:
            if ruler not in self._on_ruler:
                self._on_ruler[ruler] = corners_on(ruler, self._x[ruler.input])
        nodes, weights = self._on_ruler[grid[0]]
        for ruler in grid[1:]:
            other_nodes, other_weights = self._on_ruler[ruler]
            nodes = (nodes[:, None] * ruler.size + other_nodes).reshape(-1, n_rows)
            weights = (weights[:, None] * other_weights).reshape(-1, n_rows)
        return nodes, weights

    def matrix(self, grids: Sequence[Grid]) -> csr_array:
        """(n, nodes of each grid in turn)."""
        count = sum(math.prod(1 if ruler.labelled else 2 for ruler in grid) for grid in grids)
        nodes = np.empty((self.n_rows, count), np.int32)
        weights = np.empty((self.n_rows, count))
        first_node = filled = 0
        for grid in grids:
            own_nodes, own_weights = self.corners(grid)
            corners = slice(filled, filled + len(own_nodes))
            nodes[:, corners] = own_nodes.T + first_node
            weights[:, corners] = own_weights.T
            first_node += count_nodes(grid)
            filled = corners.stop
        row_starts = np.arange(self.n_rows + 1, dtype=np.int32) * count
        return csr_array((weights.ravel(), nodes.ravel(), row_starts), shape=(self.n_rows, first_node))

    def totals(self, grid: Grid, values: Floats, *, squared: bool = False) -> Floats:
        """(k, n) values give (k, nodes) sums, by the rows' weights on each node or by the squares of those."""
        nodes, weights = self.corners(grid)
        if squared:
            weights = weights**2
        return np.array([np.bincount(nodes.ravel(), (weights * row).ravel(), count_nodes(grid)) for row in values])
