"""The loss's Hessian in the coefficients, which is most of a fit's arithmetic, and so is kept from fit to fit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.compute.additive.components import Key, Parts, SmoothPart
from app.compute.additive.grids import Placement
from app.compute.arrays import Floats, Ints

Singles = NDArray[np.float32]

_STALE = 0.25
"""The share by which the rows' curvatures may change before the matrix is made again."""
_JITTER = 1e-5
"""The matrix only steers the descent, so single precision will do. This keeps it positive definite."""


@dataclass(frozen=True)
class Gram:
    """For each output: whole among the smooth parts, and its diagonal among the local ones."""

    parts: Parts
    columns: dict[Key, Singles]
    """The design matrix of each smooth part: (width, n)."""
    curvature: Floats
    """(outputs, n): what the rows are weighted by."""
    smooth: Floats
    local: Floats

    @classmethod
    def of(cls, parts: Parts, placement: Placement, curvature: Floats, earlier: "Gram | None") -> "Gram":
        """What is still good of an `earlier` one, on the same rows, is not worked out again."""
        kept = {} if earlier is None else earlier.columns
        columns = {part.key: kept[part.key] if part.key in kept else _columns(part, placement) for part in parts.smooth}
        smooth = np.zeros((len(curvature), parts.n_smooth, parts.n_smooth))
        known = 0
        if earlier is not None and earlier.suits(curvature):
            curvature = earlier.curvature
            before = earlier._places_of(parts)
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


def _columns(part: SmoothPart, placement: Placement) -> Singles:
    by_row = placement.matrix([part.grid]).astype(np.float32) @ part.basis.astype(np.float32)
    return np.ascontiguousarray(by_row.T)


def stacked(columns: dict[Key, Singles], rows: slice) -> Singles:
    return np.concatenate([own[:, rows] for own in columns.values()])


def _complete(matrix: Floats, known: int, columns: dict[Key, Singles], weights: Floats) -> None:
    """Fills in all but the first `known` rows and columns."""
    new = slice(known, len(matrix))
    typical = weights.mean()
    roots = np.sqrt(weights / typical).astype(np.float32)
    for rows in row_runs(len(weights)) if known < len(matrix) else ():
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
