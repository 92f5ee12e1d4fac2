"""A model in steps is an additive model of the steps' numbers, with a knot at each. So it never interpolates."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from app.compute.arrays import Floats

Edges = Mapping[int, Floats]
"""By input, rising. A step includes its upper edge."""


_Values = TypeVar("_Values", float, Floats)


def as_held(edges: _Values, shift: float) -> _Values:
    """Training holds values less a shift, and gets 0.30000000000000004 back for 0.3. An edge must go with them."""
    return (edges - shift) + shift


def in_steps(x: Floats, edges: Edges) -> Floats:
    """(inputs, n), where each input that has edges is its step's number, from 0. A missing value stays NaN."""
    if not edges:
        return x
    stepped = x.copy()
    for index, own in edges.items():
        stepped[index] = np.where(np.isnan(x[index]), np.nan, own.searchsorted(x[index]))
    return stepped
