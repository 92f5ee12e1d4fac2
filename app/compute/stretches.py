"""Errors that are close in time move together. Long stretches of time are nearly independent, and serve as clusters."""

import numpy as np

from app.compute.arrays import Floats, Ints

_STRETCHES = 12
"""More would be too short to outlast the errors' memory, and fewer would leave a test little power."""


def stretches(times: Floats) -> Ints | None:
    """Each row's stretch, from 0. Equal times stay together. None if there are too few times to tell anything."""
    distinct, ranks = np.unique(times, return_inverse=True)
    return ranks * _STRETCHES // len(distinct) if len(distinct) >= _STRETCHES else None
