"""How far the log marginal likelihood would fall without some components.

By the Savage-Dickey ratio, that is the log of the prior's density at 0 over the posterior's. In units of the prior's
standard deviation, with posterior mean m and covariance S, it is  (m'S⁻¹m + log det S) / 2.
"""

from collections.abc import Collection

import numpy as np
from scipy.linalg import solve_triangular

from app.compute.additive.components import Component
from app.compute.additive.reml import RemlFit


class Posterior:
    """Of some of a fit's components."""

    def __init__(self, fit: RemlFit, members: Collection[Component]) -> None:
        components = fit.components
        penalties = fit.hessian.penalties
        means = fit.coefficients / np.sqrt(components.by_column([each.variance for each in components.all]))
        smooth = np.flatnonzero(
            components.by_column([each in members for each in components.all])[: components.n_smooth]
        )
        self._places = {
            each: smooth.searchsorted(np.arange(columns.start, columns.stop))
            for each, columns in components
            if each in members and columns.start < components.n_smooth
        }
        self._means = means[:, smooth]
        roots = [root[:, smooth] * np.sqrt(penalties[smooth]) for root in fit.hessian.roots]
        self._covariances = [root.T @ root for root in roots]
        # Among the local coefficients S is diagonal.
        variances = fit.hessian.local_inverse * penalties[components.n_smooth :]
        of_column = (means[:, components.n_smooth :] ** 2 / variances + np.log(variances)) / 2
        self._of_local: dict[Component, float] = {each: part.sum() for each, part in components.of_local(of_column)}

    def evidence(self, chosen: Collection[Component]) -> float:
        places = self._columns(chosen)
        of_smooth = 0.0
        for covariance, mean in zip(self._covariances, self._means, strict=True):
            cholesky = np.linalg.cholesky(covariance[np.ix_(places, places)])
            distance = solve_triangular(cholesky, mean[places], lower=True, check_finite=False)
            of_smooth += distance @ distance / 2 + np.log(np.diag(cholesky)).sum()
        return of_smooth + max(sum(self._of_local.get(each, 0) for each in chosen), 0)

    def drop(self, chosen: Collection[Component]) -> None:
        """Conditions on their being 0, after which the others may take their place."""
        places = self._columns(chosen)
        for covariance, mean in zip(self._covariances, self._means, strict=True):
            slopes = np.linalg.solve(covariance[np.ix_(places, places)], covariance[places])
            mean -= mean[places] @ slopes
            covariance -= covariance[:, places] @ slopes

    def _columns(self, chosen: Collection[Component]) -> list[int]:
        return [place for each in chosen if each in self._places for place in self._places[each].tolist()]
