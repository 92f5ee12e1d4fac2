"""The rows that solvers see.

All folds share one matrix Z of base columns. A fold's own columns (imputed, pooled and coded as that fold learned)
are a sparse linear map of Z, so one pass over Z serves every fold. Rows are grouped into cells, and a fold trains
and tests on whole cells.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design.blocks import Blocks

_ROW_ARRAYS = "dense", "codes", "values", "y", "weights", "offset", "rows", "low"


@dataclass(frozen=True)
class DesignBlock:
    """n rows of the q base columns, sorted by cell. A block may have no rows."""

    dense: Floats
    """(d, n), C order: the first d base columns, less `Design.shift`. The first is the constant 1."""
    codes: Ints
    """(c, n) int32: for each categorical term, the one base column (d or more) that is non-zero in each row."""
    values: Floats | None
    """(c, n): the value in that column; None when all are 1."""
    width: int
    """q."""
    y: Floats
    """The target, or its class index."""
    weights: Floats | None
    offset: Floats | None
    bounds: Ints
    """Cell i is rows bounds[i] to bounds[i + 1]."""
    rows: Ints
    """Each row's number in the dataset."""
    low: Floats | None = None
    """(d, n), in exact blocks only: what rounding took from `dense`."""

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
        arrays = {name: getattr(self, name) for name in _ROW_ARRAYS}
        for name, array in arrays.items():
            if array is not None:
                arrays[name] = array[..., rows] if isinstance(rows, slice) else array.take(rows, axis=-1)
        return DesignBlock(width=self.width, bounds=bounds, **arrays)


@dataclass(frozen=True)
class Design:
    blocks: Blocks[DesignBlock]
    width: int
    shift: Floats
    """(q,): a typical value taken from each dense column, so that sums of squares do not cancel. Else 0."""
    y_shift: float
    """A typical value of y - offset, for the same purpose. Blocks hold y itself."""
    cell_rows: Ints
    """The number of rows in each cell."""
    exact_blocks: Callable[[], Blocks[DesignBlock]]
    """Reads the rows again, unshifted and with `low`. Only ill-conditioned least squares pays for this."""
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
