"""The rows of a block that one fold trains on, a cache-sized piece at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.design import products
from app.compute.design.matrix import DesignBlock

_PIECE_NUMBERS = 1 << 18


def pieces(block: DesignBlock, cells: Bools, numbers_per_row: int = 1) -> Iterator[DesignBlock]:
    """Rows without weight are left out, and no piece is empty. `numbers_per_row` is what the caller will compute."""
    step = max(_PIECE_NUMBERS // (len(block.dense) + numbers_per_row), 1024)
    runs = block.bounds[np.flatnonzero(np.diff(cells, prepend=False, append=False))].reshape(-1, 2)
    for first, stop in runs:
        for start in range(first, stop, step):
            rows = slice(start, min(start + step, stop))
            piece = products.part(block, rows)
            if block.low is not None:
                piece = replace(piece, low=block.low[:, rows])
            if piece.weights is not None and not piece.weights.all():
                piece = take(piece, np.flatnonzero(piece.weights))
            if len(piece.y):
                yield piece


def take(block: DesignBlock, rows: Ints) -> DesignBlock:
    """A copy of some rows, given in ascending order."""
    arrays = {
        name: getattr(block, name) for name in ("dense", "codes", "values", "y", "weights", "offset", "rows", "low")
    }
    taken = {name: array.take(rows, axis=-1) for name, array in arrays.items() if array is not None}
    return replace(block, bounds=np.searchsorted(rows, block.bounds), **taken)


def weights_of(block: DesignBlock) -> Floats:
    return np.ones(len(block.y)) if block.weights is None else block.weights


def scores_with_offset(block: DesignBlock, coefficients: Floats) -> Floats:
    scores = products.scores(block, coefficients)
    return scores if block.offset is None else scores + block.offset
