"""Wald's test that some of a fit's coefficients are all 0."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space, solve_triangular
from scipy.special import chdtrc, fdtrc

from app.compute.arrays import Floats, Ints
from app.compute.collinearity import Dependence
from app.compute.inference.covariance import Covariance

_SINGULAR = 1e-10


class Wald(NamedTuple):
    df: int
    statistic: float
    """An F, or with infinite residual degrees of freedom a chi-square. NaN where the covariance cannot give one."""
    p_value: float


def wald_test(columns: Ints, b: Floats, found: Dependence, covariance: Covariance, residual_df: float) -> Wald:
    """`b` (m, P) are standardised coefficients, and `covariance` is of the whitened ones.

    Of collinear columns, it tests what they add to the rest, as a comparison of the fits with and without them would.
    """
    columns = columns[found.root[columns].any(axis=1)]
    contrasts = np.eye(len(columns))
    if found.inestimable[columns].any():
        if found.null_space is None:
            return Wald(0, np.nan, np.nan)
        # A row of ones beside the null space's own keeps the cut-off absolute, where the columns have no part in it.
        padded = np.zeros((found.null_space.shape[1] + 1, len(columns) + 1))
        padded[:-1, :-1] = found.null_space[columns].T
        padded[-1, -1] = 1
        contrasts = null_space(padded, rcond=1e-7)[:-1]
    df = contrasts.shape[1] * len(b)
    if not df:
        return Wald(0, np.nan, np.nan)
    # In an orthonormal basis the covariance is as well conditioned as the fit allows, however alike the columns are.
    basis, triangle = np.linalg.qr(found.root[columns].T @ contrasts)
    estimates = solve_triangular(triangle, (b[:, columns] @ contrasts).T, trans="T").T.ravel()
    variances = covariance.of(np.kron(np.eye(len(b)), basis))
    if not np.isfinite(variances).all():
        return Wald(df, np.nan, np.nan)
    values, vectors = np.linalg.eigh(variances)
    if values[0] <= _SINGULAR * values[-1]:
        return Wald(df, np.nan, np.nan)
    chi_square = float(np.square(estimates @ vectors) @ (1 / values))
    if np.isinf(residual_df):
        return Wald(df, chi_square, float(chdtrc(df, chi_square)))
    return Wald(df, chi_square / df, float(fdtrc(df, residual_df, chi_square / df)))
