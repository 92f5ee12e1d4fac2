"""Hashes of cells and rows, by which equal rows are found."""

import numpy as np
from numpy.typing import NDArray

from app.features.frame import Column, Labels
from app.tables.columns.dates import SECONDS_A_DAY

Hashes = NDArray[np.uint64]
"""Those of labels differ from one process to the next, so they are never stored, and their order means nothing."""

BY_CHANCE = 1e-4
"""A pattern of equal rows that is less likely than this is not taken for chance."""
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def cell_hashes(column: Column, *, is_date: bool) -> Hashes:
    """Numbers go by single precision and times by the second, which is what every file format keeps."""
    if isinstance(column, Labels):
        return np.array([*(hash(str(level)) for level in column.levels), 0], np.int64).view(np.uint64)[column.codes]
    with np.errstate(over="ignore"):
        rounded = np.rint(column * SECONDS_A_DAY) if is_date else column.astype(np.float32).astype(np.float64)
    # Both 0 and NaN can be written with more than one pattern of bits.
    return np.where(np.isnan(rounded), np.nan, rounded + 0.0).view(np.uint64)


def with_cells(rows: Hashes, cells: Hashes) -> Hashes:
    """The hashes of rows that have one more column."""
    mixed = (rows ^ cells) * _ODD_MULTIPLIER
    return mixed ^ (mixed >> np.uint64(32))


def chance_of_a_tie(cells: Hashes) -> float:
    """One tied pair is added, since a sample that has none does not show that there are none."""
    counts = np.unique(cells, return_counts=True)[1]
    return float(counts @ (counts - 1) + 2) / (len(cells) * (len(cells) - 1) + 2)
