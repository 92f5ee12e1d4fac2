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


class Locator:
    """Finds values among the knots of some rulers, all at once, so that one row costs little more on many."""

    def __init__(self, rulers: Sequence[Ruler]) -> None:
        # NaN sorts after infinity, so it lands on the node after the last knot.
        self._upper_ends = [np.append(ruler.knots[1:], np.inf) for ruler in rulers]
        self._first_nodes = np.cumsum([0, *(ruler.size for ruler in rulers)])[:-1, None]
        self._knots = np.concatenate([[], *(np.append(ruler.knots, 0) for ruler in rulers)])
        # The last knot and the missing value have no next knot, and an infinite gap makes their fractions 0.
        self._gaps = np.concatenate([[], *(np.append(np.diff(ruler.knots), [np.inf, np.inf]) for ruler in rulers)])

    def locate(self, values: Floats) -> tuple[Ints, Floats]:
        """For (rulers, n) values: the node at or below each, and how far it is towards the next, from 0 to 1."""
        found = [ends.searchsorted(row, "right") for ends, row in zip(self._upper_ends, values, strict=True)]
        lower = np.array(found, np.intp).reshape(values.shape)
        nodes = lower + self._first_nodes
        fraction = values - self._knots[nodes]
        fraction /= self._gaps[nodes]
        return lower, np.fmax(fraction, 0, out=fraction)


def corners_on(ruler: Ruler, values: Floats) -> Corners:
    last = ruler.size - 1
    if ruler.labelled:
        missing = np.isnan(values)
        return np.where(missing, last, values).astype(np.int32)[None], (~missing).astype(float)[None]
    [lower], [fraction] = Locator([ruler]).locate(values[None])
    return np.array([lower, np.minimum(lower + 1, last)], np.int32), np.array([1 - fraction, fraction])


def refinement(coarse: Ruler, fine: Ruler) -> Floats:
    """(fine nodes, coarse nodes): reads a function at other knots. It stays the same if they include its own."""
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
        """On a pair, each corner of one ruler goes with each of the other, and their weights multiply."""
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
        n_corners = sum(math.prod(1 if ruler.labelled else 2 for ruler in grid) for grid in grids)
        nodes = np.empty((self.n_rows, n_corners), np.int32)
        weights = np.empty((self.n_rows, n_corners))
        first_node = filled = 0
        for grid in grids:
            grid_nodes, grid_weights = self.corners(grid)
            corners = slice(filled, filled + len(grid_nodes))
            nodes[:, corners] = grid_nodes.T + first_node
            weights[:, corners] = grid_weights.T
            first_node += count_nodes(grid)
            filled = corners.stop
        row_starts = np.arange(self.n_rows + 1, dtype=np.int32) * n_corners
        return csr_array((weights.ravel(), nodes.ravel(), row_starts), shape=(self.n_rows, first_node))

    def totals(self, grid: Grid, values: Floats, *, squared: bool = False) -> Floats:
        """(k, n) values give (k, nodes) sums, by the rows' weights on each node or by the squares of those."""
        nodes, weights = self.corners(grid)
        if squared:
            weights = weights**2
        return np.array([np.bincount(nodes.ravel(), (weights * row).ravel(), count_nodes(grid)) for row in values])
