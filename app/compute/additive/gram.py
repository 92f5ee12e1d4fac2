"""The loss's Hessian in the coefficients, which is most of a fit's arithmetic, and so is kept from fit to fit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.compute.additive.components import Parts, SmoothPart
from app.compute.additive.grids import Placement
from app.compute.arrays import Floats, Ints

_STALE = 0.25
"""The share by which the rows' curvatures may change before the matrix is made again."""
_JITTER = 1e-5
"""The matrix only steers the descent, so single precision will do. This keeps it positive definite."""


@dataclass(frozen=True)
class Gram:
    """For each output: whole among the smooth parts, and its diagonal among the local ones."""

    parts: Parts
    columns: NDArray[np.float32]
    """(smooth coefficients, n): the design matrix."""
    curvature: Floats
    """(outputs, n): what the rows are weighted by."""
    smooth: Floats
    local: Floats

    @classmethod
    def of(cls, parts: Parts, placement: Placement, curvature: Floats, earlier: "Gram | None") -> "Gram":
        """What is still good of an `earlier` one, on the same rows, is not worked out again."""
        before = np.full(parts.n_smooth, -1) if earlier is None else earlier._places_of(parts)
        columns = _columns(parts, placement, before, earlier)
        smooth = np.zeros((len(curvature), parts.n_smooth, parts.n_smooth))
        known = 0
        if earlier is not None and earlier.suits(curvature):
            curvature = earlier.curvature
            known = int(np.append(before, -1).argmin())
            smooth[:, :known, :known] = earlier.smooth[:, before[:known, None], before[:known]]
        for own, weights in zip(smooth, curvature, strict=True):
            _complete(own, known, columns, weights)
        local = [each.from_nodes(placement.totals(each.grid, curvature, squared=True)) for each in parts.local]
        return cls(parts, columns, curvature, smooth, np.hstack([curvature[:, :0], *local]))

    def suits(self, curvature: Floats) -> bool:
        return bool(np.abs(curvature - self.curvature).sum() <= _STALE * curvature.sum())

    def _places_of(self, parts: Parts) -> Ints:
        """Where each of their smooth coefficients stands in this matrix, or -1."""
        spans = {part.key: span for part, span in self.parts if isinstance(part, SmoothPart)}
        places = np.full(parts.n_smooth, -1)
        for part, span in parts:
            if isinstance(part, SmoothPart) and part.key in spans:
                places[span] = np.arange(part.width) + spans[part.key].start
        return places


def _columns(parts: Parts, placement: Placement, before: Ints, earlier: Gram | None) -> NDArray[np.float32]:
    if earlier is not None and earlier.parts is parts:
        return earlier.columns
    columns = np.empty((parts.n_smooth, placement.n_rows), np.float32)
    for part, span in zip(parts.smooth, parts.columns, strict=False):
        if earlier is None or before[span.start] < 0:
            columns[span] = (placement.matrix([part.grid]).astype(np.float32) @ part.basis.astype(np.float32)).T
        else:
            columns[span] = earlier.columns[before[span.start] :][: part.width]
    return columns


def _complete(matrix: Floats, known: int, columns: NDArray[np.float32], weights: Floats) -> None:
    """Fills in all but the first `known` rows and columns."""
    new = slice(known, len(matrix))
    typical = weights.mean()
    roots = np.sqrt(weights / typical).astype(np.float32)
    for rows in row_runs(len(weights)):
        weighted = columns[new, rows] * roots[rows]
        matrix[new, new] += weighted @ weighted.T
        matrix[new, :known] += (weighted * roots[rows]) @ columns[:known, rows].T
    matrix[new] *= typical
    matrix[:known, new] = matrix[new, :known].T
    matrix[new, new][np.diag_indices(len(matrix) - known)] *= 1 + _JITTER


def row_runs(n_rows: int) -> Iterator[slice]:
    """Short enough to stay in the processor's cache."""
    return (slice(start, start + 2048) for start in range(0, n_rows, 2048))
