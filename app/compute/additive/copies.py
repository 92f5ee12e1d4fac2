"""Copies of a row, and the cases that a frequency weight counts, say no more about a curve's shape than one row does.

Rows that only coincide are another matter. They are told apart by their targets: different cases with the same inputs
often have different targets, and copies never do.
"""

from dataclasses import replace

import numpy as np

from app.compute.additive.rows import AdditiveRows
from app.compute.arrays import Floats, Ints

_FEWEST_PATTERNS = 20
"""Fewer sets of inputs than this are the cells of a small table, in which new rows will fall too."""
_MOST_DISAGREEMENT = 0.1
"""Of the targets of rows with the same inputs, as a share of how often any two rows' targets differ."""


def without_copies(rows: AdditiveRows, *, classifies: bool) -> AdditiveRows:
    """One row for each set of copies. The total weight stays as it was, and so does each class's."""
    pattern = _numbered(np.vstack([rows.x, rows.offset]))
    n_patterns = pattern.max() + 1
    all_distinct = n_patterns == len(pattern) and rows.cases.max() <= 1
    if n_patterns < _FEWEST_PATTERNS or all_distinct:
        return rows
    target = np.unique(rows.y, return_inverse=True)[1]
    _, first, copy_of = np.unique(pattern * len(target) + target, return_index=True, return_inverse=True)
    counts = np.bincount(copy_of, rows.cases).astype(float)
    with_same_inputs = np.bincount(pattern, rows.cases).astype(float)[pattern[first]]
    if _are_copied(counts, with_same_inputs, target[first]):
        # Where the targets do differ, some of the rows are cases of their own: one for each usual number of copies.
        usual_copies = max(np.median(counts), 1)
        cases = np.where(counts < with_same_inputs, np.maximum(counts / usual_copies, 1), 1)
    elif (counts % 1 == 0).all() and (times := np.gcd.reduce(counts.astype(np.int64))) > 1:
        # The whole table was repeated.
        cases = counts / times
    else:
        return rows
    order = np.argsort(first)
    totals = np.bincount(copy_of, rows.weights)
    weights = totals * cases / counts
    stratum = target[first] if classifies else np.zeros_like(first)
    weights *= (np.bincount(stratum, totals) / np.bincount(stratum, weights))[stratum]
    return replace(rows.take(first[order]), weights=weights[order], cases=cases[order])


def _are_copied(counts: Floats, with_same_inputs: Floats, target: Ints) -> bool:
    """For each distinct row: its cases, the cases that have its inputs, and its target's number."""
    shared = with_same_inputs > 1
    if not shared.any():
        return False
    disagreeing = (with_same_inputs - counts)[shared] / (with_same_inputs[shared] - 1)
    by_chance = 1 - np.square(np.bincount(target, counts) / counts.sum()).sum()
    return bool(np.average(disagreeing, weights=counts[shared]) < _MOST_DISAGREEMENT * by_chance)


def _numbered(values: Floats) -> Ints:
    """Equal columns of (k, n) values get equal numbers, from 0."""
    # They are compared as bytes, so every NaN becomes one value, and adding 0 turns -0 into 0.
    by_row = np.ascontiguousarray(np.nan_to_num(values.T, nan=np.inf) + 0.0)
    return np.unique(by_row.view((np.void, by_row.strides[0])).ravel(), return_inverse=True)[1]
