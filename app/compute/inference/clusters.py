"""The meat of a clustered sandwich: the outer products of each cluster's summed scores, as in `sandwich::vcovCL`."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.design.blocks import Blocks
from app.compute.design.matrix import DesignBlock
from app.compute.design.products import add_to_groups

RowScores = Callable[[DesignBlock], Iterator[tuple[Ints, Floats]]]
"""From a block to pieces of its training rows: their numbers in the dataset, and their weighted scores (k, n)."""

_SUMS_AT_ONCE = 2**22


def clustered_meat(
    blocks: Blocks[DesignBlock], row_scores: RowScores, size: int, clusters: Sequence[Ints], *, by_fewer: bool = False
) -> Floats:
    """(size, size). Each of one or two `clusters` numbers the dataset's rows from 0, with -1 for one that is not used.

    With two, rows that share both have been counted twice, and are taken away once (Cameron, Gelbach and Miller).
    Each sum over G clusters is scaled by G / (G - 1), or with `by_fewer` all are by the least G, as in fixest.
    """
    ways = [*clusters, _crossed(*clusters)] if len(clusters) == 2 else clusters
    counts = [int(way.max()) + 1 for way in ways]
    meat = np.zeros((size, size))
    for sign, way, count in zip((1, 1, -1), ways, counts, strict=False):
        scaled_by = min(counts) if by_fewer else count
        meat += sign * _one_way(blocks, row_scores, size, way) * scaled_by / (scaled_by - 1)
    return meat


def _crossed(first: Ints, second: Ints) -> Ints:
    used = first >= 0
    both = np.full(len(first), -1, np.int32)
    both[used] = np.unique(first[used].astype(np.int64) * (second.max() + 1) + second[used], return_inverse=True)[1]
    return both


def _one_way(blocks: Blocks[DesignBlock], row_scores: RowScores, size: int, cluster_of_row: Ints) -> Floats:
    """A cluster may span blocks, so its sum is complete only after a pass. Too many to hold take several."""
    count = int(cluster_of_row.max()) + 1
    step = max(_SUMS_AT_ONCE // size, 1)
    meat = np.zeros((size, size))
    for first in range(0, count, step):
        sums = blocks.total(_sums, row_scores, cluster_of_row, first, (size, min(step, count - first)))
        meat += sums @ sums.T
    return meat


def _sums(
    block: DesignBlock, row_scores: RowScores, cluster_of_row: Ints, first: int, shape: tuple[int, int]
) -> Floats:
    places = cluster_of_row[block.rows]
    others = (places >= 0) & ((places < first) | (places >= first + shape[1]))
    sums = np.zeros(shape)
    for rows, scores in row_scores(block.take(np.flatnonzero(~others)) if others.any() else block):
        add_to_groups(sums, cluster_of_row[rows] - first, scores)
    return sums
