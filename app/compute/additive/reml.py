"""Fits given components, and chooses each one's prior variance by restricted maximum likelihood (REML).

The coefficients b minimise  summed loss + sum(penalty b²) / 2,  where a penalty is the dispersion over the variance.
With H the Hessian of that, their posterior is about normal, with covariance  dispersion × H⁻¹.
Where rows are in groups, each component's dispersion is multiplied by its design effect.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csr_array

from app.compute.additive.components import Component, Components, Inputs
from app.compute.additive.descent import NEGLIGIBLE_GAIN, Hessian, descend
from app.compute.additive.gram import Gram, Singles, row_runs, stacked
from app.compute.additive.groups import Groups
from app.compute.additive.rows import AdditiveRows, Derivatives, left_for_residuals, measure
from app.compute.arrays import TINY, Floats
from app.compute.losses import Loss
from app.threads import Lazy

_PASSES_A_STEP = 6
_SETTLED = 0.5
"""A gain in log marginal likelihood that is not worth another step."""
_FAMILY_EDF = 3
"""A family's variance counts for as much as this many well-measured coefficients of a component's own."""
_MOST_LEVERAGE = 0.98
"""At 1, leaving a row or a group out would move its score without bound."""


@dataclass(frozen=True)
class RemlFit:
    rows: AdditiveRows
    stated_loss: Loss
    loss: Loss
    """The stated one, with a value for any parameter that it left open."""
    components: Components
    z: Floats
    derivatives: Derivatives
    dispersion: float
    gram: Gram
    hessian: Hessian

    def design_effect(self, inputs: Inputs) -> float:
        """That an effect of these inputs would have."""
        intercept = self.components.all[0]
        return 1 if self.rows.groups is None else self.rows.groups.design_effect(inputs, intercept.design_effect)

    @cached_property
    def coefficients(self) -> Floats:
        return self.components.coefficients(self.loss.outputs)

    @property
    def row_noise(self) -> float:
        """The variance of what one typical row says of its score."""
        return self.dispersion / float(self.derivatives.curvature.mean())

    def refit(self, components: Sequence[Component], most_steps: int) -> "RemlFit":
        return fit_reml(self.rows, self.stated_loss, components, most_steps, self.gram)

    @Lazy
    def left_out(self) -> Floats:
        """Each row's scores from a fit without it, to one Newton step (Rad and Maleki, 2020).

        That is  z + g v / (1 - h v),  for the row's gradient g, curvature h and columns x, and v = x'H⁻¹x.
        H is taken in blocks: one for all the smooth components, and one for each local coefficient.
        Each is corrected for the row's leverage by itself.
        """
        rows = self.rows
        if rows.groups is not None:
            return self._groups_left_out(rows.groups)
        curvature = self.gram.curvature / rows.cases
        reach = _without_own_row(self._smooth_variances(), curvature)
        for component, inverse in self.components.of_local(self.hessian.local_inverse):
            nodes, weights = rows.placement.corners(component.grid)
            by_corner = component.to_nodes(inverse)[:, nodes] * weights**2
            reach += _without_own_row(by_corner, curvature[:, None]).sum(axis=1)
        return self.z + reach * self.derivatives.gradient / rows.cases

    def _smooth_variances(self) -> Floats:
        """x'H⁻¹x = |Rx|² for each output and row."""
        variances = np.empty_like(self.z)
        for output, typical in enumerate(self.gram.curvature.mean(axis=1)):
            for run, whitened in self._whitened(output, typical):
                variances[output, run] = np.einsum("ij,ij->i", whitened, whitened).astype(float) / typical
        return variances

    def _whitened(self, output: int, typical_curvature: float) -> Iterator[tuple[slice, Singles]]:
        """Rx for some rows at a time, times the root of the typical curvature so that single precision can hold it."""
        scaled_root = (self.hessian.roots[output] * np.sqrt(typical_curvature)).astype(np.float32)
        for run in row_runs(len(self.rows.y)):
            yield run, (scaled_root @ stacked(self.gram.columns, run)).T

    def _groups_left_out(self, groups: Groups) -> Floats:
        """Each row's scores from a fit without its group.

        The coefficients move along  H⁻¹ Σ g x,  summed over the group, as far as is best for the other rows.
        """
        z = self.z.copy()
        for output, (gradient, curvature) in enumerate(
            zip(self.derivatives.gradient, self.gram.curvature, strict=True)
        ):
            typical = curvature.mean()
            whitened = np.vstack([each for _, each in self._whitened(output, typical)])
            pulls = (groups.members * gradient) @ whitened
            moves = np.einsum("ij,ij->i", whitened, pulls[groups.of_row]) / typical
            z[output] += _without_own_group(moves, gradient, curvature, groups)
            for component, inverse in self.components.of_local(self.hessian.local_inverse):
                nodes, weights = self.rows.placement.corners(component.grid)
                at_nodes = component.to_nodes(inverse)[output]
                cells = np.unique(groups.of_row * len(at_nodes) + nodes, return_inverse=True)[1]
                pulls = np.bincount(cells.ravel(), (weights * gradient).ravel())
                moves = (weights * at_nodes[nodes] * pulls[cells]).sum(axis=0)
                z[output] += _without_own_group(moves, gradient, curvature, groups)
        return z


def _without_own_row(variances: Floats, curvature: Floats) -> Floats:
    leverage = np.minimum(variances * curvature, _MOST_LEVERAGE)
    return variances / (1 - leverage)


def _without_own_group(moves: Floats, gradient: Floats, curvature: Floats, groups: Groups) -> Floats:
    """A group's leverage is its share of the curvature along its own move m:  Σ h m² / Σ g m."""
    leverage = (groups.members @ (curvature * moves**2)) / np.maximum(groups.members @ (gradient * moves), TINY)
    return moves / (1 - np.minimum(leverage, _MOST_LEVERAGE))[groups.of_row]


def _design_effects(rows: AdditiveRows, components: Components, derivatives: Derivatives, edf: Floats) -> Floats:
    groups = rows.groups
    if groups is None:
        return np.ones(len(components.all))
    # An effect uses up the groups' degrees of freedom as far as it is constant within them.
    used = np.array([groups.constancy(each.inputs) for each in components.all]) @ edf
    left = left_for_residuals(used, groups.count * len(derivatives.gradient))
    of_a_mean = groups.design_effect_of_a_mean(derivatives.gradient, derivatives.noise, left)
    return np.array([groups.design_effect(each.inputs, of_a_mean) for each in components.all])


def summed_loss(rows: AdditiveRows, loss: Loss, matrix: csr_array, at_nodes: Floats) -> tuple[float, Floats]:
    """A `LossFunction`, for rows whose design matrix is at hand."""
    values, gradient = loss.evaluate(rows.y, _scores(rows, matrix, at_nodes))
    return float(values.sum(axis=0) @ rows.weights), (gradient * rows.weights) @ matrix


def _scores(rows: AdditiveRows, matrix: csr_array, at_nodes: Floats) -> Floats:
    return np.ascontiguousarray((matrix @ at_nodes.T).T) + rows.offset


def fit_reml(
    rows: AdditiveRows, stated_loss: Loss, start: Sequence[Component], most_steps: int, gram: Gram | None = None
) -> RemlFit:
    """Improves the coefficients and the variances in turn. `gram` is that of an earlier fit to these rows."""
    components = Components(start)
    matrix = rows.placement.matrix(components.grids)
    coefficients = components.coefficients(stated_loss.outputs)
    variances = np.array([each.variance for each in components.all])
    edf = np.array([each.edf for each in components.all])
    z = _scores(rows, matrix, components.to_nodes(coefficients))
    loss, derivatives, dispersion = measure(rows, stated_loss, z, edf.sum())
    gram = Gram.of(components, rows.placement, derivatives.curvature, gram)
    for step in range(1, most_steps + 1):
        if not gram.suits(derivatives.curvature):
            gram = Gram.of(components, rows.placement, derivatives.curvature, gram)
        design_effects = _design_effects(rows, components, derivatives, edf)
        penalties = design_effects * dispersion / variances
        hessian = Hessian(gram, components.by_column(penalties))
        summed = partial(summed_loss, rows, loss, matrix)
        tolerance = NEGLIGIBLE_GAIN * dispersion
        coefficients = descend(summed, components, hessian, coefficients, tolerance, _PASSES_A_STEP).coefficients

        edf = np.maximum(components.totals(hessian.edf()), 1e-9)
        z = _scores(rows, matrix, components.to_nodes(coefficients))
        loss, derivatives, dispersion = measure(rows, stated_loss, z, edf.sum())
        # Fellner and Schall's update (Wood and Fasiolo, 2017) is  variance = sum(b²) / edf.
        # It is kept above 0, so that a component can come back.
        least = 1e-7 * dispersion / derivatives.curvature.sum()
        proposed = _drawn_to_families(components, np.maximum(components.totals(coefficients**2) / edf, least), edf)
        proposed[0] = np.inf  # The intercept has no prior.
        proposed_penalties = _design_effects(rows, components, derivatives, edf) * dispersion / proposed
        gain = _gain_from_moving(penalties[1:], proposed_penalties[1:], edf[1:])
        if step == most_steps or (gain < _SETTLED and gram.suits(derivatives.curvature)):
            break
        variances = proposed
    fitted = [
        replace(
            each,
            coefficients=coefficients[:, columns],
            variance=float(variances[index]),
            design_effect=float(design_effects[index]),
            edf=float(edf[index]),
        )
        for index, (each, columns) in enumerate(components)
    ]
    return RemlFit(rows, stated_loss, loss, Components(fitted), z, derivatives, dispersion, gram, hessian)


def _gain_from_moving(penalties: Floats, proposed: Floats, edf: Floats) -> float:
    """In log marginal likelihood, which is about a parabola in each log penalty, with a curvature of edf / 2."""
    loosening = np.log(penalties / proposed)
    # A variance that is rising from near 0 has little edf yet, and much to gain.
    return float(np.where(loosening > 0, edf + 1, edf) @ loosening**2 / 4)


def _drawn_to_families(components: Components, variances: Floats, edf: Floats) -> Floats:
    """Each variance as a mean of itself and its family's, weighted by their degrees of freedom."""
    drawn = variances.copy()
    families = np.array([each.family or "" for each in components.all])
    for family in set(families) - {""}:
        members = families == family
        alone, weights = variances[members], edf[members]
        shared = np.average(alone, weights=weights)
        # Large members are weighted down, as in fitting the scale of a heavy-tailed prior. Otherwise one strong input
        # would set all the others free.
        for _ in range(6):
            drawn[members] = (weights * alone + _FAMILY_EDF * shared) / (weights + _FAMILY_EDF)
            shared = np.average(alone, weights=weights / drawn[members])
    return drawn
