"""Fits given components, and chooses every one's penalty by restricted maximum likelihood (REML)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import blas, solve_triangular
from scipy.sparse import csr_array

from app.compute.additive.components import Component, Parts
from app.compute.additive.gram import Gram, row_runs, stacked
from app.compute.additive.rows import Derivatives, InputRows
from app.compute.additive.system import Hessian, descend
from app.compute.arrays import Floats
from app.compute.losses import Loss

_PASSES_A_STEP = 6
_SETTLED = 0.5
"""A gain in log marginal likelihood that is not worth another step."""
_FAMILY_EDF = 3
"""A family's variance counts for as much as this many well-measured coefficients of a component's own."""
_LEAST_UNLEVERAGED = 0.02
NEGLIGIBLE_GAIN = 0.05
"""In units of the dispersion, so of log likelihood."""


@dataclass(frozen=True)
class Smoothed:
    rows: InputRows
    loss: Loss
    """With a value for its estimated parameter."""
    parts: Parts
    z: Floats
    derivatives: Derivatives
    dispersion: float
    gram: Gram
    hessian: Hessian

    @cached_property
    def coefficients(self) -> Floats:
        return self.parts.coefficients(self.loss.outputs)

    @cached_property
    def left_out(self) -> Floats:
        """Each row's scores from a fit without it, to one Newton step."""
        rows = self.rows
        curvature = self.gram.curvature / rows.cases
        variances = np.empty_like(self.z)
        for own, root, typical in zip(variances, self.hessian.roots, curvature.mean(axis=1), strict=True):
            single = np.asfortranarray(root * np.sqrt(typical), np.float32)
            for run in row_runs(len(own)):
                whitened = blas.strmm(
                    1, single, stacked(self.gram.columns, run).T, side=1, lower=True, trans_a=True, overwrite_b=True
                )
                own[run] = np.einsum("ij,ij->i", whitened, whitened).astype(float) / typical
        variances = _without_own_row(variances, curvature)
        for part, inverse in self.parts.of_local(self.hessian.local_inverse):
            nodes, weights = rows.placement.corners(part.grid)
            variances += _without_own_row(part.to_nodes(inverse)[:, nodes] * weights**2, curvature[:, None]).sum(axis=1)
        return self.z + variances * self.derivatives.gradient / rows.cases

    def evidence(self, chosen: Callable[[Component], bool]) -> float:
        """How far the log marginal likelihood would fall without these parts: the Savage-Dickey ratio."""
        columns = np.flatnonzero(np.repeat(list(map(chosen, self.parts.components)), self.parts.widths))
        penalties = self.hessian.penalties
        variances = np.repeat([each.variance for each in self.parts.components], self.parts.widths)
        smooth, local = np.split(columns, [np.searchsorted(columns, self.parts.n_smooth)])
        total = 0.0
        for root, own in zip(self.hessian.roots, self.coefficients / np.sqrt(variances), strict=True):
            reach = root[:, smooth] * np.sqrt(penalties[smooth])
            factor = np.linalg.cholesky(reach.T @ reach)
            distance = solve_triangular(factor, own[smooth], lower=True)
            total += distance @ distance / 2 + np.log(np.diag(factor)).sum()
        left = self.hessian.local_inverse[:, local - self.parts.n_smooth] * penalties[local]
        return total + max((self.coefficients[:, local] ** 2 / variances[local] / left + np.log(left)).sum() / 2, 0)


def _without_own_row(variances: Floats, curvature: Floats) -> Floats:
    return variances / np.maximum(1 - variances * curvature, _LEAST_UNLEVERAGED)


def summed_loss(rows: InputRows, loss: Loss, matrix: csr_array, at_nodes: Floats) -> tuple[float, Floats]:
    values, gradient = loss.evaluate(rows.y, scores(rows, matrix, at_nodes))
    return float(values.sum(axis=0) @ rows.weights), (gradient * rows.weights) @ matrix


def scores(rows: InputRows, matrix: csr_array, at_nodes: Floats) -> Floats:
    return np.ascontiguousarray((matrix @ at_nodes.T).T) + rows.offset


def smooth(
    rows: InputRows, stated: Loss, components: Sequence[Component], most_steps: int, gram: Gram | None = None
) -> Smoothed:
    """Starts from the components' own coefficients and variances, and takes turns to improve each."""
    parts = Parts(components)
    matrix = rows.placement.matrix(parts.grids)
    coefficients = parts.coefficients(stated.outputs)
    variances = np.array([each.variance for each in parts.components])
    edf = np.array([each.edf for each in parts.components])
    starts = [span.start for span in parts.columns]
    z = scores(rows, matrix, parts.to_nodes(coefficients))
    loss, derivatives, dispersion = measure(rows, stated, z, edf.sum())
    gram = Gram.of(parts, rows.placement, derivatives.curvature, gram)
    for step in range(1, most_steps + 1):
        if not gram.suits(derivatives.curvature):
            gram = Gram.of(parts, rows.placement, derivatives.curvature, gram)
        hessian = Hessian(gram, np.repeat(dispersion / variances, parts.widths))
        coefficients = descend(
            partial(summed_loss, rows, loss, matrix),
            parts,
            hessian,
            coefficients,
            tolerance=NEGLIGIBLE_GAIN * dispersion,
            most_passes=_PASSES_A_STEP,
        ).coefficients
        edf = np.maximum(np.add.reduceat(hessian.edf().sum(axis=0), starts), 1e-9)
        z = scores(rows, matrix, parts.to_nodes(coefficients))
        used = dispersion
        loss, derivatives, dispersion = measure(rows, stated, z, edf.sum())
        squares = np.add.reduceat(np.square(coefficients).sum(axis=0), starts)
        updated = _updated(parts, squares, edf, least=1e-7 * dispersion / derivatives.curvature.sum())
        change = np.log(updated[1:] / variances[1:] * used / dispersion)
        # A variance that is rising from near 0 has little edf yet, and much to gain.
        gain = np.where(change > 0, edf[1:] + 1, edf[1:]) @ change**2 / 4
        if step == most_steps or (gain < _SETTLED and gram.suits(derivatives.curvature)):
            break
        variances = updated
    fitted = [
        replace(each, coefficients=coefficients[:, span], variance=variance, edf=own)
        for (each, span), variance, own in zip(parts, variances.tolist(), edf.tolist(), strict=True)
    ]
    return Smoothed(rows, loss, Parts(fitted), z, derivatives, dispersion, gram, hessian)


def measure(rows: InputRows, stated: Loss, z: Floats, edf: float) -> tuple[Loss, Derivatives, float]:
    """The loss with any open parameter estimated, its derivatives and the dispersion, which is never 0."""
    loss = stated
    if stated.estimated_parameter:
        loss = stated.with_estimate(stated.estimate(rows.y, z[0], rows.weights) or float(rows.y.std()) or 1)
    derivatives = Derivatives.at(rows, loss, z)
    # What an exact fit leaves is rounding, and no descent can do better than that.
    rounding = 1e-20 * (derivatives.curvature * (z.var() + 1e-8 * z**2)).mean()
    return loss, derivatives, max(derivatives.dispersion(rows, loss, edf), rounding) or 1


def _updated(parts: Parts, squares: Floats, edf: Floats, least: float) -> Floats:
    """Fellner and Schall's update of the variances. The intercept, which comes first, has no prior."""
    variances = np.maximum(squares / edf, least)
    families = np.array([each.family or "" for each in parts.components])
    for family in sorted(set(families) - {""}):
        members = families == family
        own, weights = variances[members], edf[members]
        # The scale of a heavy-tailed prior, so that one strong input does not set all the others free.
        shared = np.average(own, weights=weights)
        for _ in range(6):
            drawn = (weights * own + _FAMILY_EDF * shared) / (weights + _FAMILY_EDF)
            shared = np.average(own, weights=weights / drawn)
        variances[members] = drawn
    variances[0] = np.inf
    return variances
