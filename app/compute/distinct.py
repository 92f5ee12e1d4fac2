"""Numbers the distinct values of a column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.compute.arrays import Ints

_SPAN_A_VALUE = 4


def distinct_values(values: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """The distinct values in ascending order, and each value's place among them. None may be NaN.

    Ids are mostly whole numbers that lie close together. Counting those is several times quicker than sorting.
    """
    if len(values) and (span := float(values.max()) - float(values.min())) <= _SPAN_A_VALUE * len(values):
        least = values.min()
        steps = (values - least).astype(np.intp)
        if np.array_equal(steps + least, values):
            present = np.zeros(int(span) + 1, bool)
            present[steps] = True
            return (np.flatnonzero(present) + least).astype(values.dtype), (np.cumsum(present) - 1)[steps]
    return np.unique(values, return_inverse=True)
