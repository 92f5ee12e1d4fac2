"""What the residuals of a fit say of the components that it lacks: finer grids, and pairs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from app.compute.additive.axes import MOST_KNOTS, InputAxis
from app.compute.additive.components import Inputs, LocalComponent
from app.compute.additive.gram import row_runs
from app.compute.additive.priors import CURVE_KNOTS, MOST_LEVELS_IN_A_PAIR, PAIR_KNOTS
from app.compute.additive.reml import RemlFit
from app.compute.arrays import TINY, Floats

_RESOLUTIONS = {1: (PAIR_KNOTS, CURVE_KNOTS, 97, MOST_KNOTS), 2: (PAIR_KNOTS, CURVE_KNOTS, 65)}
"""The knots that a local component may have, by the number of its inputs."""
_LEAST_ROWS = 0.5
"""On a node that is to get a coefficient."""
_SIGNAL_TO_NOISE = np.geomspace(1e-3, 1e5, 33)[:, None]
_SHAPES_OF_A_NUMBER = 5
_SHAPES_OF_A_LABEL = 12
_MOST_SHAPES = 400
_SHORTLIST = 150
_BY_STRENGTH = 0.7
"""The share of an input's chance of being in a pair that goes by the strength of its own effect."""


@dataclass(frozen=True)
class Prospect:
    gain: float
    """In log marginal likelihood, if the Hessian were diagonal and nothing else moved."""
    variance: float
    """Of the prior that gives it."""

    @classmethod
    def of(
        cls, gradient: Floats, noise: Floats, curvature: Floats, dispersion: float, design_effect: float
    ) -> "Prospect":
        """From sums over the rows, for each new coefficient. The variance is the best of a range.

        A coefficient whose score statistic is χ², and whose prior variance is r times that of its estimate, adds
        (χ² r / (1 + r) - log(1 + r)) / 2  to the log marginal likelihood.
        """
        if not curvature.any():
            return cls(0, 1)
        noise = noise * design_effect
        dispersion *= design_effect
        expected = np.maximum(dispersion * curvature, TINY)
        # The squared gradient less each row's own square. Only agreement between different rows then counts, so
        # that a lone outlier is no evidence.
        chi_square = (1 + (gradient**2 - noise) / np.maximum(noise, expected)).ravel()
        ratios = _SIGNAL_TO_NOISE * (curvature / curvature.max()).ravel()
        gains = ((ratios / (1 + ratios)) @ chi_square - np.log1p(ratios).sum(axis=1)) / 2
        best = gains.argmax()
        return cls(float(gains[best]), float(_SIGNAL_TO_NOISE[best, 0] * dispersion / curvature.max()))


def finer_components(
    fit: RemlFit, axes: Sequence[InputAxis], inputs: Inputs, least_gain: float
) -> Iterator[LocalComponent]:
    """The grids on which one effect would gain from a coefficient for each node."""
    sides = [axes[index] for index in inputs]
    is_label = len(sides) == 1 and sides[0].labelled
    smooth_width = sum(each.width for each in fit.components.smooth if each.inputs == inputs)
    can_take_any_shape = smooth_width >= math.prod(axis.n_values - 1 for axis in sides)
    if is_label or can_take_any_shape:
        return
    placement = fit.rows.placement
    derivatives = fit.derivatives
    present = {each.grid for each in fit.components.local}
    grids = dict.fromkeys(tuple(axis.ruler(knots) for axis in sides) for knots in _RESOLUTIONS[len(inputs)])
    for grid in grids:
        if grid in present:
            continue
        # Stacked, since placing the rows on a pair's grid costs as much as adding them up.
        sums = placement.totals(grid, np.vstack([fit.rows.cases, derivatives.gradient]))
        squares = placement.totals(grid, np.vstack([derivatives.noise, derivatives.curvature]), squared=True)
        nodes = np.flatnonzero(sums[0] >= _LEAST_ROWS * fit.rows.cases.min())
        noise, curvature = np.split(squares[:, nodes], 2)
        prospect = Prospect.of(sums[1:, nodes], noise, curvature, fit.dispersion, fit.design_effect(inputs))
        if prospect.gain > least_gain:
            yield LocalComponent(grid=grid, nodes=nodes, variance=prospect.variance)


class PairScreen:
    """Scores every pair at once, from the products of each input's smoothest shapes."""

    def __init__(self, fit: RemlFit, axes: Sequence[InputAxis], most_pairs: int) -> None:
        """In a wide table, only the inputs that `fit` found strongest take part."""
        self.most_pairs = most_pairs
        strength = np.zeros(len(axes))
        for component in fit.components.all[1:]:
            [ruler] = component.grid
            values = component.to_nodes(component.coefficients)
            strength[ruler.input] += np.abs(values).mean(axis=0) @ axes[ruler.input].mass(ruler)
        self._columns: dict[int, slice] = {}
        """Where each input's shapes stand among all."""
        blocks = []
        variances: list[float] = []
        for index in np.argsort(-strength, kind="stable").tolist():
            axis = axes[index]
            if (axis.labelled and axis.n_values > MOST_LEVELS_IN_A_PAIR) or len(variances) >= _MOST_SHAPES:
                continue
            ruler = axis.ruler(PAIR_KNOTS)
            shapes = axis.shapes(ruler, in_pair=True)
            if count := min(len(shapes.variances), _SHAPES_OF_A_LABEL if axis.labelled else _SHAPES_OF_A_NUMBER):
                blocks.append((fit.rows.placement.matrix([(ruler,)]) @ shapes.basis[:, :count]).astype(np.float32))
                self._columns[index] = slice(len(variances), len(variances) + count)
                variances += shapes.variances[:count].tolist()
        self._shapes = np.hstack([np.empty((len(fit.rows.y), 0), np.float32), *blocks])
        self._variances = np.outer(variances, variances)
        self.n_candidates = math.comb(len(self._columns), 2)
        screened = np.isin(np.arange(len(axes)), list(self._columns))
        strength *= screened
        self._chances = _BY_STRENGTH * strength / (strength.sum() or 1)
        self._chances += (1 - _BY_STRENGTH) * screened / max(screened.sum(), 1)

    def log_odds_against(self, pair: Inputs) -> float:
        """That it is the one, if there is one pair. Inputs that matter alone are likelier to matter together."""
        of_all_pairs = (self._chances.sum() ** 2 - self._chances @ self._chances) / 2
        return float(np.log(of_all_pairs / self._chances[list(pair)].prod()))

    def prospects(self, fit: RemlFit) -> dict[Inputs, Prospect]:
        """Of the pairs that a score test puts first.

        The test is that of a variance component (Lin, 1997): over a pair's coefficients, the sum of the squared
        gradients less their expected values, over its standard deviation.
        """
        derivatives = fit.derivatives
        gradient = self._products(derivatives.gradient, power=1) * np.sqrt(self._variances)
        noise = self._products(derivatives.noise, power=2) * self._variances
        curvature = self._products(derivatives.curvature, power=2) * self._variances
        expected = np.maximum(noise, fit.dispersion * curvature)
        unit = expected.max() or 1  # Keeps the squares in range.
        excess = self._by_pair((gradient**2 - noise) / unit)
        statistics = excess / np.sqrt(self._by_pair((expected / unit) ** 2) + TINY)
        pairs = list(combinations(self._columns, 2))
        found: dict[Inputs, Prospect] = {}
        for place in np.argsort(-statistics, kind="stable")[:_SHORTLIST]:
            first, second = sorted(pairs[place])
            block = np.s_[:, self._columns[first], self._columns[second]]
            sums = gradient[block], noise[block], curvature[block]
            found[first, second] = Prospect.of(*sums, fit.dispersion, fit.design_effect((first, second)))
        return found

    def _by_pair(self, values: Floats) -> Floats:
        """Adds up (outputs, shapes, shapes) values for each pair of inputs, in the order of `combinations`."""
        starts = [columns.start for columns in self._columns.values()]
        by_input = np.add.reduceat(np.add.reduceat(values.sum(axis=0), starts, axis=0), starts, axis=1)
        return by_input[np.triu_indices(len(starts), 1)]

    def _products(self, weights: Floats, power: int) -> Floats:
        """(outputs, shapes, shapes): weighted sums of the products of two shapes, or of their squares."""
        totals = np.zeros((len(weights), *self._variances.shape))
        size = np.abs(weights).max() or 1
        for run in row_runs(weights.shape[1]):
            shapes = self._shapes[run] ** power
            for total, row_weights in zip(totals, (weights[:, run] / size).astype(np.float32), strict=True):
                total += (shapes.T * row_weights) @ shapes
        return totals * size
