"""Standardised columns for each fold, from sums over the base columns."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from app.compute.arrays import EPSILON, Bools, Floats

# A variance this small beside the mean square that it was taken from is rounding error.
_CONSTANT = 1e-13


@dataclass(frozen=True)
class Scaling:
    mean: Floats
    std: Floats
    """The weighted population standard deviation; 0 for a constant column."""
    centre: Floats
    scale: Floats
    """A standardised column is (column - centre) / scale."""
    free: Bools
    """False where a coefficient stays 0: an absent intercept, a constant column, padding."""
    to_base: csc_array
    """(q, P): the standardised columns are Z @ to_base. Columns that are not free are 0."""

    def to_original(self, coefficients: Floats) -> Floats:
        """Standardised coefficients (..., P) on the original scale."""
        original = coefficients / self.scale
        original[..., 0] -= original @ self.centre
        return original

    def to_standardised(self, original: Floats) -> Floats:
        coefficients = original * self.scale
        coefficients[..., 0] += original @ self.centre
        return coefficients


def standardise(
    columns: csc_array, shift: Floats, means: Floats, squares: Floats, *, intercept: bool, size: int
) -> Scaling:
    """`means` and `squares` are weighted means of Z and Z² over the fold's rows. The result is padded to `size`."""
    # Plain arrays, since a sparse operation costs more to set up than to do, and there may be a fold for each row.
    owner = np.repeat(np.arange(columns.shape[1]), np.diff(columns.indptr))
    varying = columns.indices != 0
    # Each column is a constant level, plus multiples of the base columns that vary.
    level = np.bincount(owner, columns.data * np.where(varying, shift[columns.indices], 1), size)
    owner = owner[varying]
    base = columns.indices[varying]
    multiple = columns.data[varying]
    varying_mean = np.bincount(owner, multiple * means[base], size).astype(float)
    mean_square = np.bincount(owner, multiple**2 * squares[base], size)
    variance = mean_square - varying_mean**2
    mean = level + varying_mean
    varies = (variance > _CONSTANT * mean_square) & (variance > (4 * EPSILON * mean) ** 2)
    std = np.sqrt(np.where(varies, variance, 0))

    free = varies.copy() if intercept else varies | (mean != 0)
    free[0] = intercept
    centre = mean.copy() if intercept else np.zeros(size)
    centre[0] = 0
    constant = -varying_mean if intercept else level
    constant[0] = 1
    scale = np.where(varies, std, 1)
    # Each column of the map starts with an entry for the constant.
    starts = np.searchsorted(owner, np.arange(size + 1))
    entries = np.insert(multiple * (free / scale)[owner], starts[:-1], constant * free / scale)
    to_base = csc_array((entries, np.insert(base, starts[:-1], 0), starts + np.arange(size + 1)), (len(shift), size))
    return Scaling(mean, std, centre, scale, free, to_base)
