"""Weighted sums over each cell's rows, taken in one pass, and their merge into the moments of a fold.

Folds add up their cells. Taking the held-out cells from the total would be cheaper, but one outlier there would
cancel every digit of the rest.
"""

from dataclasses import dataclass

import numpy as np

from app.compute import products
from app.compute.arrays import Bools, Floats, Ints
from app.compute.design import Design, DesignBlock
from app.compute.scaling import Scaling


@dataclass(frozen=True)
class CellSums:
    weight: Floats
    """(C,)."""
    first: Floats
    """(C, q): of the base columns."""
    second: Floats
    """(C, q): of their squares."""
    gram: Floats | None
    """(C, q + 1, q + 1): of the products of the base columns and, last, y - offset - y_shift."""


@dataclass(frozen=True)
class Moments:
    """Weighted means over some cells, of a fold's standardised columns X and the target t = y - offset - y_shift."""

    weight: float
    xx: Floats
    xt: Floats
    tt: float
    x: Floats
    t: float
    reach: Floats
    """(P,): the root mean square that each column would have if none of its parts cancelled.

    xx[i, j] is good to a few epsilons of reach[i] * reach[j].
    """


def cell_sums(design: Design, *, gram: bool) -> CellSums:
    """Cached. Sums with the Gram matrices serve both kinds of call, so ask for those first if they will be needed."""
    sums = design.cache.get("cell_sums")
    if sums is None or (gram and sums.gram is None):
        sums = design.cache["cell_sums"] = _with_gram(design) if gram else _without_gram(design)
    return sums


def merge(design: Design, cells: Bools, scaling: Scaling) -> Moments:
    """The moments over `cells`; all 0 if they weigh nothing."""
    sums = cell_sums(design, gram=True)
    assert sums.gram is not None
    weight = float(sums.weight[cells].sum())
    gram = np.zeros(sums.gram.shape[1:])
    for cell in np.flatnonzero(cells):
        gram += sums.gram[cell]
    gram /= weight or 1
    from_base = scaling.to_base.T
    mixed = from_base @ gram[:-1]
    xx = from_base @ mixed[:, :-1].T
    reach = abs(from_base) @ np.sqrt(gram.diagonal()[:-1])
    return Moments(weight, (xx + xx.T) / 2, mixed[:, -1].copy(), gram[-1, -1], mixed[:, 0].copy(), gram[0, -1], reach)


def _without_gram(design: Design) -> CellSums:
    first, second = design.blocks.total(_block_sums)
    return CellSums(first[:, 0], first, second, None)


def _with_gram(design: Design) -> CellSums:
    gram = np.zeros((len(design.cell_rows), design.width + 1, design.width + 1))
    for cells, parts in design.blocks.map(_block_grams, design.y_shift):
        for cell, part in zip(cells, parts, strict=True):
            gram[cell] += part
    return CellSums(gram[:, 0, 0], gram[:, 0, :-1], gram.diagonal(axis1=1, axis2=2)[:, :-1], gram)


def _block_sums(block: DesignBlock) -> tuple[Floats, Floats]:
    first, second = np.zeros((2, len(block.bounds) - 1, block.width))
    for cell in np.flatnonzero(np.diff(block.bounds)):
        rows = slice(block.bounds[cell], block.bounds[cell + 1])
        dense = block.dense[:, rows]
        weights = np.ones(dense.shape[1]) if block.weights is None else block.weights[rows]
        first[cell] = second[cell] = _coded_sums(block, rows, weights, 1)
        if block.values is not None:
            second[cell] = _coded_sums(block, rows, weights, 2)
        first[cell, : len(dense)] = dense @ weights
        second[cell, : len(dense)] = np.vecdot(dense, dense if block.weights is None else dense * weights)
    return first, second


def _block_grams(block: DesignBlock, y_shift: float) -> tuple[Ints, Floats]:
    """Only for the cells that have rows in this block."""
    cells = np.flatnonzero(np.diff(block.bounds))
    grams = np.empty((len(cells), block.width + 1, block.width + 1))
    target = (block.y if block.offset is None else block.y - block.offset).astype(float) - y_shift
    weighted = target if block.weights is None else target * block.weights
    for cell, gram in zip(cells, grams, strict=True):
        rows = slice(block.bounds[cell], block.bounds[cell + 1])
        gram[:-1, :-1] = products.gram(block, block.weights, rows)
        gram[-1, :-1] = _coded_sums(block, rows, weighted[rows], 1)
        gram[-1, : len(block.dense)] = block.dense[:, rows] @ weighted[rows]
        gram[-1, -1] = weighted[rows] @ target[rows]
        gram[:, -1] = gram[-1]
    return cells, grams


def _coded_sums(block: DesignBlock, rows: slice, weights: Floats, power: int) -> Floats:
    sums = np.zeros(block.width)
    for term, codes in enumerate(block.codes):
        values = weights if block.values is None else weights * block.values[term, rows] ** power
        sums += np.bincount(codes[rows], values, block.width)
    return sums
