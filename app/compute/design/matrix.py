"""The rows that solvers see.

All folds share one matrix Z of base columns. A fold's own columns (imputed, pooled and coded as that fold learned)
are a sparse linear map of Z, so one pass over Z serves every fold. Rows are grouped into cells, and a fold trains
and tests on whole cells.

A block holds its columns as a list of groups. Solvers reach them only through `products`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.blocks import Blocks
from app.compute.design.groups import Coded, Dense, Group
from app.compute.design.shape import RowEntries


@dataclass(frozen=True)
class DesignBlock:
    """n rows of the q base columns, sorted by cell. A block may have no rows."""

    groups: list[Group]
    """The base columns in order, less `Design.shift`. The first column is the constant 1."""
    y: Floats
    """The target, or its class index."""
    weights: Floats | None
    offset: Floats | None
    """(n,), or (K, n) where it holds other terms' scores for several classes."""
    bounds: Ints
    """Cell i is rows bounds[i] to bounds[i + 1]."""
    rows: Ints
    """Each row's number in the dataset."""
    levels: Coded | None = None
    """Of the fixed and random terms. They are no base columns, and only `compute/levels/` reads them."""

    @property
    def width(self) -> int:
        """q."""
        return sum(group.width for group in self.groups)

    @property
    def dense_width(self) -> int:
        return sum(group.width for group in self.groups if isinstance(group, Dense))

    def spans(self) -> list[tuple[Group, slice]]:
        """Each group, and its place among the base columns."""
        spans = []
        start = 0
        for group in self.groups:
            spans.append((group, slice(start, start + group.width)))
            start += group.width
        return spans

    def constant_only(self) -> "DesignBlock":
        return replace(self, groups=[Dense(np.ones((1, len(self.y))))])

    def with_more_offset(self, scores: Callable[["DesignBlock"], Floats]) -> "DesignBlock":
        """`scores` gives (K, n), without the present offset."""
        more = scores(self)
        more = more[0] if len(more) == 1 else more
        return replace(self, offset=more if self.offset is None else more + self.offset)

    def take(self, rows: slice | Ints) -> "DesignBlock":
        """Some rows, in ascending order: a view for a slice, and a copy for indices."""
        if isinstance(rows, slice):
            chosen = range(len(self.y))[rows]
            if len(chosen) == len(self.y):
                return self
            rows_before = (self.bounds - chosen.start + chosen.step - 1) // chosen.step
            bounds = np.minimum(np.maximum(rows_before, 0), len(chosen))
        else:
            bounds = np.searchsorted(rows, self.bounds)
        groups = [group.take(rows) for group in self.groups]
        weights = None if self.weights is None else self.weights[rows]
        offset = None if self.offset is None else self.offset[..., rows]
        levels = None if self.levels is None else self.levels.take(rows)
        return DesignBlock(groups, self.y[rows], weights, offset, bounds, self.rows[rows], levels)


@dataclass(frozen=True)
class Design:
    blocks: Blocks[DesignBlock]
    width: int
    row_entries: RowEntries
    shift: Floats
    """(q,): a typical value taken from each dense column, so that sums of squares do not cancel. Else 0."""
    y_shift: float
    """A typical value of y - offset, for the same purpose. Blocks hold y itself."""
    cell_rows: Ints
    """The number of rows in each cell."""
    exact_blocks: Callable[[], Blocks[DesignBlock]]
    """Reads the rows again, unshifted and with `Dense.low`. Only ill-conditioned least squares pays for this."""
    cache: dict[str, Any] = field(default_factory=dict)
    """Sums over the rows, shared by every Problem on this design."""


@dataclass(frozen=True)
class Fold:
    """One fit. The final model is a fold too."""

    train: Bools
    """Which cells it is fitted on."""
    test: Bools
    columns: csc_array
    """(q, p): the model's columns on their original scale are (Z + shift) @ columns. Column 0 is the constant.

    Apart from the constant, the shifted base columns within one model column are never non-zero in the same row,
    so a column's variance follows from the sums and sums of squares of the base columns alone.
    """
    factors: Floats
    """(p,): multiplies each column's penalty; 0 for the constant."""
    class_weights: Floats | None = None
    """Multiplies each row's weight in the objective, by class. Standardising ignores it."""
