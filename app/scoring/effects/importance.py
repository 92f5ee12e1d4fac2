"""How much coefficients and marginal effects matter, on one scale for numbers and for levels."""

import numpy as np

from app.compute.arrays import Floats
from app.features.encoding import Encoding


def own_sizes(differences: Floats, shares: Floats) -> Floats:
    """Of each level: its difference from the reference, or that from all the other rows if it is less.

    A rare reference may lie far from every other level, and that says nothing of them. The last axis is the levels'.
    """
    from_mean = differences - (differences @ shares)[..., None]
    others = np.maximum(1 - shares, np.finfo(float).eps)
    return np.minimum(np.abs(differences), np.abs(from_mean) / others)


def coefficient_sizes(encoding: Encoding, estimates: Floats) -> Floats:
    """`estimates` has a row for each output, which starts with the intercept."""
    sizes = np.abs(estimates)
    start = 1
    for term in encoding.terms:
        own = slice(start, start + encoding.width(term))
        start = own.stop
        # Slopes that have a column for every level are against zero.
        if not term.labels or (term.complete and term.factors):
            continue
        slots = np.array(encoding.cells(term), np.intp).reshape(-1, len(term.labels)).T
        of_labels = [
            np.take(encoding.labels[index].shares, each) for index, each in zip(term.labels, slots, strict=True)
        ]
        shares = np.prod(of_labels, axis=0)
        sizes[:, own] = own_sizes(estimates[:, own], shares)
    return sizes
