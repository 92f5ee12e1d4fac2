"""Weighted quantiles for callers with their own rule for ties. `np.quantile` rescales weights, which can move a tie."""

from typing import Literal

import numpy as np

from app.compute.arrays import Floats


class WeightedValues:
    def __init__(self, values: Floats, weights: Floats) -> None:
        self._values = values
        self._order = np.argsort(values)
        self._cumulative = weights[self._order].cumsum()
        self.total = self._cumulative[-1]

    def at(self, weight: Floats, side: Literal["left", "right"] = "left") -> Floats:
        """The least value at which the cumulative weight reaches `weight`, or on the right exceeds it."""
        return self._values[self._order[np.searchsorted(self._cumulative[:-1], weight, side)]]


def weighted_median(values: Floats, weights: Floats) -> float:
    """As if each value were repeated in proportion to its weight, which is above 0."""
    if weights.min() == weights.max():
        return float(np.median(values))
    weighted = WeightedValues(values, weights)
    return float(weighted.at(weighted.total / 2 * np.array([1 - 1e-12, 1 + 1e-12])).mean())
