"""Weighted sums over each cell's rows, taken in one pass, and their merge into the moments of a fold.

Folds add up their cells. Taking the held-out cells from the total would be cheaper, but one outlier there would
cancel every digit of the rest.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from app.compute.arrays import Bools, Floats
from app.compute.design import products
from app.compute.design.blocks import in_batches
from app.compute.design.matrix import Design, DesignBlock
from app.compute.design.pieces import weights_of
from app.compute.design.scaling import Scaling


@dataclass(frozen=True)
class CellSums:
    weight: Floats
    """(C,)."""
    count: Floats
    """(C,): the rows whose weight is above 0."""
    log_weight: Floats
    """(C,): the sum of the logarithms of those weights."""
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
    magnitude: Floats
    """(P,): the root mean square that each column would have if none of its parts cancelled.

    xx[i, j] is good to a few epsilons of magnitude[i] * magnitude[j].
    """


def cell_sums(design: Design, *, gram: bool) -> CellSums:
    """Cached. Sums with the Gram matrices serve both kinds of call, so ask for those first if they will be needed."""
    sums = design.cache.get("cell_sums")
    if sums is None or (gram and sums.gram is None):
        sums = design.cache["cell_sums"] = _with_gram(design) if gram else _without_gram(design)
    return sums


@dataclass(frozen=True)
class SampleSize:
    count: float
    """The number of observations."""
    unit: float
    """Makes the weights add up to `count`."""
    frequency: bool
    """Whether a weight counts rows."""
    precision: float
    """The mean weight if weights are taken as given, and otherwise 1."""


def sample_size(design: Design, cells: Bools, weight_type: str) -> SampleSize:
    sums = cell_sums(design, gram=False)
    weight = float(sums.weight[cells].sum())
    frequency = weight_type == "frequency"
    count = weight if frequency else float(sums.count[cells].sum())
    return SampleSize(count, count / weight, frequency, weight / count if weight_type == "precision" else 1)


def mean_gram(design: Design, cells: Bools) -> tuple[float, Floats]:
    """The weight of `cells`, and their Gram matrix divided by it; all 0 if they weigh nothing."""
    sums = cell_sums(design, gram=True)
    assert sums.gram is not None
    weight = float(sums.weight[cells].sum())
    gram = np.zeros(sums.gram.shape[1:])
    for cell in np.flatnonzero(cells):
        gram += sums.gram[cell]
    gram /= weight or 1
    return weight, gram


def merge(design: Design, cells: Bools, scaling: Scaling) -> Moments:
    weight, gram = mean_gram(design, cells)
    from_base = scaling.to_base.T
    mixed = from_base @ gram[:-1]
    xx = from_base @ mixed[:, :-1].T
    return Moments(
        weight,
        xx=(xx + xx.T) / 2,
        xt=mixed[:, -1].copy(),
        tt=gram[-1, -1],
        x=mixed[:, 0].copy(),
        t=gram[0, -1],
        magnitude=abs(from_base) @ np.sqrt(gram.diagonal()[:-1]),
    )


class _Grams(dict[int, Floats]):
    """By cell. They are large, and a block often holds only a few of the cells."""

    def __add__(self, other: "_Grams") -> "_Grams":
        """In place, since nothing else holds a partial sum."""
        for cell, gram in other.items():
            if cell in self:
                self[cell] += gram
            else:
                self[cell] = gram
        return self


def _without_gram(design: Design) -> CellSums:
    first, second, (count, log_weight) = design.blocks.total(_block_sums)
    return CellSums(first[:, 0], count, log_weight, first, second, None)


def _with_gram(design: Design) -> CellSums:
    n_cells = len(design.cell_rows)
    gram = np.zeros((n_cells, design.width + 1, design.width + 1))
    for cells in in_batches(n_cells, gram[0].size):
        by_cell, (count, log_weight) = design.blocks.total(_block_grams, design.y_shift, range(n_cells)[cells])
        while by_cell:
            cell, of_cell = by_cell.popitem()
            gram[cell] = of_cell
    return CellSums(gram[:, 0, 0], count, log_weight, gram[:, 0, :-1], gram.diagonal(0, 1, 2)[:, :-1], gram)


def _block_sums(block: DesignBlock) -> tuple[Floats, Floats, Floats]:
    first, second = np.zeros((2, len(block.bounds) - 1, block.width))
    for cell, piece in _cells(block):
        first[cell] = products.column_sums(piece, weights_of(piece)[None])[0]
        second[cell] = products.diagonal(piece, weights_of(piece)[None])[0]
    return first, second, _counts(block)


def _block_grams(block: DesignBlock, y_shift: float, cells: range) -> tuple[_Grams, Floats]:
    grams = _Grams()
    for cell, piece in _cells(block):
        if cell not in cells:
            continue
        # Only least squares reads the target's sums, and it has no offset for each class.
        offset = 0 if piece.offset is None or piece.offset.ndim > 1 else piece.offset
        target = piece.y - offset - float(y_shift)
        weighted = target if piece.weights is None else target * piece.weights
        gram = grams[cell] = np.empty((block.width + 1, block.width + 1))
        gram[:-1, :-1] = products.gram(piece, piece.weights)
        gram[-1, :-1] = gram[:-1, -1] = products.column_sums(piece, weighted[None])[0]
        gram[-1, -1] = weighted @ target
    return grams, _counts(block)


def _counts(block: DesignBlock) -> Floats:
    """(2, C): `CellSums.count` and `log_weight`."""
    sizes = np.diff(block.bounds)
    if block.weights is None:
        return np.outer([1.0, 0.0], sizes)
    cells = np.repeat(np.arange(len(sizes)), sizes)
    counted = block.weights > 0
    logs = np.log(np.where(counted, block.weights, 1))
    return np.array([np.bincount(cells, values, len(sizes)) for values in (counted, logs)], float)


def _cells(block: DesignBlock) -> list[tuple[int, DesignBlock]]:
    edges = enumerate(pairwise(block.bounds.tolist()))
    return [(cell, block.take(slice(start, stop))) for cell, (start, stop) in edges if start < stop]
