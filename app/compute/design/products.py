"""Products with one block's base columns Z, put together from those of its groups."""

import numpy as np
from scipy import sparse

from app.compute.arrays import TINY, Floats, Ints
from app.compute.design.groups import Coded, as_array
from app.compute.design.matrix import DesignBlock


def scores(block: DesignBlock, coefficients: Floats) -> Floats:
    """(m, q) coefficients times Z', giving (m, n)."""
    return _added([group.scores(coefficients[:, span]) for group, span in block.spans()])


def scores_keeping_ties(block: DesignBlock, coefficients: Floats) -> Floats:
    """As `scores`, but equal rows get equal scores."""
    return _added([group.scores_keeping_ties(coefficients[:, span]) for group, span in block.spans()])


def scores_with_offset(block: DesignBlock, coefficients: Floats) -> Floats:
    z = scores(block, coefficients)
    return z if block.offset is None else z + block.offset


def column_sums(block: DesignBlock, row_values: Floats) -> Floats:
    """(m, n) values times Z, giving (m, q): the transpose of `scores`."""
    return np.concatenate([group.column_sums(row_values) for group in block.groups], axis=1)


def diagonal(block: DesignBlock, row_weights: Floats) -> Floats:
    """Of Z'WZ for each of m rows of weights, giving (m, q)."""
    return np.concatenate([group.diagonal(row_weights) for group in block.groups], axis=1)


def gram(block: DesignBlock, row_weights: Floats | None) -> Floats:
    """Z'WZ, (q, q), for weights that are not negative."""
    result = np.empty((block.width, block.width))
    spans = block.spans()
    for index, (group, span) in enumerate(spans):
        result[span, span] = group.gram(row_weights)
        for earlier, earlier_span in spans[:index]:
            cross = group.cross(earlier, row_weights)
            result[span, earlier_span] = cross
            result[earlier_span, span] = cross.T
    return result


def grams(block: DesignBlock, row_weights: Floats) -> Floats:
    """(m, q, q): Z'WZ for each of m rows of weights, which may be negative."""
    return np.array([_signed_gram(block, weights) for weights in row_weights])


def row_norms(block: DesignBlock, mean_squares: Floats) -> Floats:
    """Each row's sum of squares, each square over its column's mean square."""
    scales = np.divide(1, mean_squares, out=np.zeros(block.width), where=mean_squares > TINY)
    return _added([group.squared().scores(scales[None, span]) for group, span in block.spans()])[0]


def combined(block: DesignBlock, combinations: sparse.csr_array, rows: Ints) -> Floats:
    """(m, q) combinations of the columns, at some of the rows: a dense (m, rows) array."""
    result = np.zeros((combinations.shape[0], len(rows)))
    for group, span in block.spans():
        group.add_combinations(combinations[:, span], rows, result)
    return result


def ranges(block: DesignBlock, combinations: sparse.csr_array) -> tuple[Floats, Floats]:
    """The least and greatest value of (m, q) combinations of the columns, each of which varies in one group only."""
    least, most = np.zeros((2, combinations.shape[0]))
    for group, span in block.spans():
        in_group = combinations[:, span]
        used = np.flatnonzero(np.diff(in_group.indptr))
        values = in_group[used] @ group.rows().T
        least[used] += as_array(values.min(axis=1))
        most[used] += as_array(values.max(axis=1))
    return least, most


def sparse_rows(block: DesignBlock) -> sparse.csr_array:
    """Z, (n, q)."""
    return sparse.hstack([sparse.csr_array(group.rows()) for group in block.groups], "csr")


def add_to_groups(sums: Floats, groups: Ints, row_values: Floats) -> None:
    """Adds each row's (m, n) values to the column of `sums` that `groups` names for it."""
    Coded(groups[None], sums.shape[1]).add_column_sums(row_values, sums)


def _signed_gram(block: DesignBlock, row_weights: Floats) -> Floats:
    if row_weights.min(initial=0) >= 0:
        return gram(block, row_weights)
    negative = gram(block, np.maximum(-row_weights, 0))
    return gram(block, np.maximum(row_weights, 0)) - negative if row_weights.max() > 0 else -negative


def _added(arrays: list[Floats]) -> Floats:
    """In place, in the first."""
    total, *others = arrays
    for other in others:
        total += other
    return total
