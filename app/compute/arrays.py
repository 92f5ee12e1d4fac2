"""Names for the arrays that the layers pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

EPSILON = float(np.finfo(float).eps)
TINY = 1e-300
"""Keeps a divisor above 0."""


def for_kernel(array: NDArray[Any], dtype: type = float) -> NDArray[Any]:
    """Contiguous and writeable, since Numba compiles a kernel again for each layout."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()
