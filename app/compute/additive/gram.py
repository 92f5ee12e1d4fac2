"""The loss's Hessian in the coefficients, X'WX, where W is each row's curvature.

What is still good of it is kept from fit to fit, which saves a fifth of the time on 10,000 rows of 50 inputs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from app.compute.additive.components import Components, Key, SmoothComponent
from app.compute.additive.grids import Placement
from app.compute.arrays import Floats, Ints

Singles = NDArray[np.float32]

_STALE = 0.25
"""The share by which the rows' curvatures may change before the matrix is made again."""
_JITTER = 1e-5
"""The matrix only steers the descent, so single precision will do. This keeps it positive definite."""


@dataclass(frozen=True)
class Gram:
    """For each output: whole among the smooth components, and its diagonal among the local ones."""

    components: Components
    columns: dict[Key, Singles]
    """The design matrix of each smooth component: (width, n)."""
    curvature: Floats
    """(outputs, n): what the rows are weighted by."""
    smooth: Floats
    local: Floats

    @classmethod
    def of(cls, components: Components, placement: Placement, curvature: Floats, earlier: "Gram | None") -> "Gram":
        """What is still good of an `earlier` one, on the same rows, is not worked out again."""
        columns = {}
        for component in components.smooth:
            known = earlier.columns.get(component.key) if earlier else None
            columns[component.key] = _columns(component, placement) if known is None else known
        smooth = np.zeros((len(curvature), components.n_smooth, components.n_smooth))
        n_known = 0
        if earlier and earlier.suits(curvature):
            curvature = earlier.curvature
            places = earlier._places_of_first(components.smooth)
            n_known = len(places)
            smooth[:, :n_known, :n_known] = earlier.smooth[:, places[:, None], places]
        for matrix, weights in zip(smooth, curvature, strict=True):
            _complete(matrix, n_known, columns, weights)
        local = [each.from_nodes(placement.totals(each.grid, curvature, squared=True)) for each in components.local]
        return cls(components, columns, curvature, smooth, np.hstack([np.empty((len(curvature), 0)), *local]))

    def suits(self, curvature: Floats) -> bool:
        return bool(np.abs(curvature - self.curvature).sum() <= _STALE * curvature.sum())

    def _places_of_first(self, components: list[SmoothComponent]) -> Ints:
        """Where their coefficients stand in this matrix, up to the first component that it lacks."""
        spans = {each.key: range(columns.start, columns.stop) for each, columns in self.components}
        known = takewhile(lambda each: each.key in spans, components)
        return np.array([place for each in known for place in spans[each.key]], int)


def _columns(component: SmoothComponent, placement: Placement) -> Singles:
    by_row = placement.matrix([component.grid]).astype(np.float32) @ component.basis.astype(np.float32)
    return np.ascontiguousarray(by_row.T)


def stacked(columns: dict[Key, Singles], rows: slice) -> Singles:
    return np.concatenate([each[:, rows] for each in columns.values()])


def _complete(matrix: Floats, known: int, columns: dict[Key, Singles], weights: Floats) -> None:
    """Fills in all but the first `known` rows and columns."""
    if known == len(matrix):
        return
    new = slice(known, len(matrix))
    typical = weights.mean()  # Taken out, so that single precision can hold the rest.
    roots = np.sqrt(weights / typical).astype(np.float32)
    for rows in row_runs(len(weights)):
        weighted = stacked(columns, rows)
        weighted *= roots[rows]
        matrix[new, new] += weighted[new] @ weighted[new].T
        matrix[new, :known] += weighted[new] @ weighted[:known].T
    matrix[new] *= typical
    matrix[:known, new] = matrix[new, :known].T
    matrix[new, new][np.diag_indices(len(matrix) - known)] *= 1 + _JITTER


def row_runs(n_rows: int) -> Iterator[slice]:
    """Short enough to stay in the processor's cache."""
    return (slice(start, start + 2048) for start in range(0, n_rows, 2048))
