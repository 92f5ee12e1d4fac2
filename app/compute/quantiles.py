"""Weighted quantiles, for which a weight of k is k copies of its value.

`np.quantile` takes weights too, but rescales them, which can move a tie.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from app.compute.arrays import Floats

_TIE = 1e-12
"""A sum of weights that misses a level by this share of it has reached it."""


class WeightedValues:
    def __init__(self, values: Floats, weights: Floats) -> None:
        self._values = values
        self._order = np.argsort(values)
        self._cumulative = weights[self._order].cumsum()
        self.total = self._cumulative[-1]

    def at(self, weight: Floats, side: Literal["left", "right"] = "left") -> Floats:
        """The least value at which the cumulative weight reaches `weight`, or on the right exceeds it."""
        return self._values[self._order[np.searchsorted(self._cumulative[:-1], weight, side)]]


def lower_quantiles(values: Floats, weights: Floats | None, levels: Floats) -> Floats:
    """Each is the least of the values that has its level of the weight at or below it."""
    if weights is None:
        # A full sort is quicker than partitioning at hundreds of levels.
        return np.sort(values)[np.ceil(levels * len(values) * (1 - _TIE)).astype(np.intp) - 1]
    weighted = WeightedValues(values, weights)
    return weighted.at(levels * weighted.total * (1 - _TIE))


def quantiles(values: Floats, weights: Floats | None, levels: Sequence[float]) -> Floats:
    """Equal weights give NumPy's. Otherwise a level that falls between two values gives their mean."""
    if weights is None or weights.min() == weights.max():
        return np.quantile(values, levels)
    weighted = WeightedValues(values, weights)
    return weighted.at(np.outer([1 - _TIE, 1 + _TIE], levels) * weighted.total).mean(axis=0)


def weighted_median(values: Floats, weights: Floats) -> float:
    return float(np.median(values) if weights.min() == weights.max() else quantiles(values, weights, [0.5])[0])
