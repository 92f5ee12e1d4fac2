"""A block's rows, a cache-sized piece at a time."""

from collections.abc import Iterator

import numpy as np

from app.compute.arrays import Bools, Floats
from app.compute.design.matrix import DesignBlock

_PIECE_NUMBERS = 1 << 18


def runs(block: DesignBlock, cells: Bools) -> Iterator[DesignBlock]:
    """The rows in `cells`, a run of neighbouring cells at a time."""
    padded = np.concatenate([[False], cells, [False]])
    edges = block.bounds[padded[1:] != padded[:-1]]
    return (block.take(slice(start, stop)) for start, stop in edges.reshape(-1, 2).tolist() if start < stop)


def split(block: DesignBlock, n_rows: int) -> Iterator[DesignBlock]:
    return (block.take(slice(start, start + n_rows)) for start in range(0, len(block.y), n_rows))


def pieces(block: DesignBlock, cells: Bools, numbers_per_row: int = 1) -> Iterator[DesignBlock]:
    """Rows without weight are left out, and no piece is empty. `numbers_per_row` is what the caller will compute."""
    n_rows = max(_PIECE_NUMBERS // (block.dense_width + numbers_per_row), 1024)
    for run in runs(block, cells):
        for piece in split(run, n_rows):
            if piece.weights is None or piece.weights.all():
                yield piece
            elif piece.weights.any():
                yield piece.take(np.flatnonzero(piece.weights))


def weights_of(block: DesignBlock) -> Floats:
    return np.ones(len(block.y)) if block.weights is None else block.weights
