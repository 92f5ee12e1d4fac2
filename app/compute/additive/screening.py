"""What the residuals of a fit say of the parts that it lacks: finer grids, and pairs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from app.compute.additive.axes import MOST_KNOTS, InputAxis
from app.compute.additive.components import Inputs, LocalPart
from app.compute.additive.gram import row_runs
from app.compute.additive.priors import CURVE_KNOTS, MOST_LEVELS_IN_A_PAIR, PAIR_KNOTS, PAIR_LINE_VARIANCE
from app.compute.additive.smoothing import Smoothed
from app.compute.arrays import Floats

_RESOLUTIONS = {1: (PAIR_KNOTS, CURVE_KNOTS, 97, MOST_KNOTS), 2: (PAIR_KNOTS, CURVE_KNOTS, 65)}
"""Of the local parts of a curve, and of a pair."""
_LEAST_ROWS = 0.5
_SIGNAL_TO_NOISE = np.geomspace(1e-3, 1e5, 33)[:, None]
_SHAPES_OF_A_NUMBER = 5
_SHAPES_OF_A_LABEL = 12
_MOST_SHAPES = 400
_SHORTLIST = 150


@dataclass(frozen=True)
class Promise:
    gain: float
    """In log marginal likelihood, if the Hessian were diagonal and nothing else moved."""
    variance: float
    """Of the prior that gives it."""

    @classmethod
    def of(cls, gradient: Floats, noise: Floats, curvature: Floats, dispersion: float) -> "Promise":
        """From sums over the rows, for each new coefficient."""
        if not curvature.any():
            return cls(0, 1)
        expected = np.maximum(dispersion * curvature, 1e-300)
        # Only agreement between different rows counts, so that a lone outlier is no evidence.
        chi_square = (1 + (gradient**2 - noise) / np.maximum(noise, expected)).ravel()
        ratios = _SIGNAL_TO_NOISE * (curvature / curvature.max()).ravel()
        gains = ((ratios / (1 + ratios)) @ chi_square - np.log1p(ratios).sum(axis=1)) / 2
        best = gains.argmax()
        return cls(float(gains[best]), float(_SIGNAL_TO_NOISE[best, 0] * dispersion / curvature.max()))


def finer_parts(fit: Smoothed, axes: Sequence[InputAxis], inputs: Inputs, least_gain: float) -> Iterator[LocalPart]:
    own = [axes[index] for index in inputs]
    smooth_width = sum(each.width for each in fit.parts.smooth if each.inputs == inputs)
    if len(inputs) == 1 and own[0].labelled:
        return
    if np.prod([axis.n_values - 1 for axis in own]) <= smooth_width:
        return
    placement = fit.rows.placement
    derivatives = fit.derivatives
    present = {each.grid for each in fit.parts.local}
    for grid in dict.fromkeys(tuple(axis.ruler(knots) for axis in own) for knots in _RESOLUTIONS[len(inputs)]):
        if grid in present:
            continue
        cases, *gradient = placement.totals(grid, np.vstack([fit.rows.cases, derivatives.gradient]))
        squares = placement.totals(grid, np.vstack([derivatives.noise, derivatives.curvature]), squared=True)
        nodes = np.flatnonzero(cases >= _LEAST_ROWS * fit.rows.cases.min())
        noise, curvature = np.split(squares[:, nodes], 2)
        promise = Promise.of(np.array(gradient)[:, nodes], noise, curvature, fit.dispersion)
        if promise.gain > least_gain:
            yield LocalPart(grid=grid, nodes=nodes, variance=promise.variance)


class PairScreen:
    """Scores every pair at once, from the products of each input's smoothest shapes."""

    def __init__(self, fit: Smoothed, axes: Sequence[InputAxis]) -> None:
        """In a wide table, only the inputs that `fit` found strongest take part."""
        strength = np.zeros(len(axes))
        for part in fit.parts.components[1:]:
            values = part.to_nodes(part.coefficients)
            strength[list(part.inputs)] += np.abs(values).mean()
        self._columns: dict[int, slice] = {}
        blocks = []
        variances: list[float] = []
        for index in np.argsort(-strength, kind="stable").tolist():
            axis = axes[index]
            if (axis.labelled and axis.n_values > MOST_LEVELS_IN_A_PAIR) or len(variances) >= _MOST_SHAPES:
                continue
            ruler = axis.ruler(PAIR_KNOTS)
            shapes = axis.shapes(ruler, PAIR_LINE_VARIANCE)
            if count := min(len(shapes.variances), _SHAPES_OF_A_LABEL if axis.labelled else _SHAPES_OF_A_NUMBER):
                blocks.append((fit.rows.placement.matrix([(ruler,)]) @ shapes.basis[:, :count]).astype(np.float32))
                self._columns[index] = slice(len(variances), len(variances) + count)
                variances += shapes.variances[:count].tolist()
        self._shapes = np.hstack([np.empty((len(fit.rows.y), 0), np.float32), *blocks])
        self._variances = np.outer(variances, variances)
        self.n_pairs = math.comb(len(self._columns), 2)

    def promises(self, fit: Smoothed) -> dict[Inputs, Promise]:
        """Of the pairs that a score test puts first."""
        derivatives = fit.derivatives
        gradient = self._products(derivatives.gradient, power=1) * np.sqrt(self._variances)
        noise = self._products(derivatives.noise, power=2) * self._variances
        curvature = self._products(derivatives.curvature, power=2) * self._variances
        expected = np.maximum(noise, fit.dispersion * curvature)
        size = expected.max() or 1
        starts = [columns.start for columns in self._columns.values()]
        excess, spread = (
            np.add.reduceat(np.add.reduceat(each.sum(axis=0), starts, axis=0), starts, axis=1)
            for each in ((gradient**2 - noise) / size, (expected / size) ** 2)
        )
        above_diagonal = np.triu_indices(len(starts), 1)
        statistics = (excess / np.sqrt(spread + 1e-300))[above_diagonal]
        pairs = np.sort(np.array(list(self._columns))[np.array(above_diagonal)], axis=0).T
        found: dict[Inputs, Promise] = {}
        for first, second in pairs[np.argsort(-statistics, kind="stable")[:_SHORTLIST]].tolist():
            block = np.s_[:, self._columns[first], self._columns[second]]
            found[first, second] = Promise.of(gradient[block], noise[block], curvature[block], fit.dispersion)
        return found

    def _products(self, weights: Floats, power: int) -> Floats:
        """(outputs, shapes, shapes): weighted sums of the products of two shapes, or of their squares."""
        totals = np.zeros((len(weights), *self._variances.shape))
        size = np.abs(weights).max() or 1
        for run in row_runs(weights.shape[1]):
            shapes = self._shapes[run] ** power
            for total, own in zip(totals, (weights[:, run] / size).astype(np.float32), strict=True):
                total += (shapes.T * own) @ shapes
        return totals * size
