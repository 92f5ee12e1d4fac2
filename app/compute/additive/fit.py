"""An additive fit from end to end: its form is chosen on a sample, and its coefficients are fitted to all rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from app.compute.additive import monotone
from app.compute.additive.axes import InputAxis, InputFacts
from app.compute.additive.centring import Centring, Tables, table_grids
from app.compute.additive.components import Inputs
from app.compute.additive.descent import NEGLIGIBLE_GAIN, Hessian, LossFunction, descend
from app.compute.additive.grids import count_nodes
from app.compute.additive.lookup import EffectTable
from app.compute.additive.passes import loss_on_grids, node_weights
from app.compute.additive.reml import summed_loss
from app.compute.additive.rows import AdditiveRows
from app.compute.additive.search import Wishes, search
from app.compute.arrays import Floats
from app.compute.losses import Loss

SumOverRows = Callable[..., Any]
"""Adds up `function(rows, *arguments)` over all the training rows, some AdditiveRows at a time."""

_MOST_PASSES = 200
_MOST_PASSES_OVER_BLOCKS = 40
_NEGLIGIBLE_GAIN_A_ROW = 5e-5


@dataclass(frozen=True)
class AdditiveFit:
    loss: Loss
    converged: bool
    passes: int
    centring: Centring
    effects: Tables
    hessian: Hessian
    dispersion: float

    @property
    def base(self) -> Floats:
        return self.effects[()][:, 0]

    def std_errors(self) -> Tables:
        """From the posterior covariance, which takes the components and their penalties as given."""
        variances = self.centring.variances(self.hessian)
        return {inputs: np.sqrt(self.dispersion * table) for inputs, table in variances.items()}

    def edf(self) -> dict[Inputs, float]:
        of_column = self.hessian.edf().sum(axis=0)
        totals = dict.fromkeys(self.effects, 0.0)
        for component, columns in self.centring.components:
            totals[component.inputs] += float(of_column[columns].sum())
        return totals

    def tables(self, with_trend: Sequence[int]) -> dict[Inputs, EffectTable]:
        trends: dict[Inputs, Floats] = {
            (index,): self._trend((index,)) for index in with_trend if (index,) in self.effects
        }
        grids = self.centring.grids
        return {
            inputs: EffectTable(grids[inputs], self.effects[inputs], trends.get(inputs)) for inputs in grids if inputs
        }

    def _trend(self, inputs: Inputs) -> Floats:
        """The slope of the line that best fits the curve."""
        [ruler] = self.centring.grids[inputs]
        share = self.centring.shares[inputs][:-1]
        centred = ruler.knots - share @ ruler.knots / (share.sum() or 1)
        return self.effects[inputs][:, :-1] @ (share * centred) / (share @ centred**2 or 1)


@np.errstate(over="ignore", invalid="ignore")
def fit_additive(
    sample: AdditiveRows, facts: Sequence[InputFacts], wishes: Wishes, over_all_rows: SumOverRows | None = None
) -> AdditiveFit:
    """Without `over_all_rows`, the sample is all of them."""
    axes = [InputAxis(index, sample.x[index], sample.weights, facts[index]) for index in range(len(facts))]
    found = search(sample, axes, wishes)
    components = found.components
    grids = table_grids(components)
    tolerance = NEGLIGIBLE_GAIN * found.dispersion
    hessian = found.hessian
    loss: LossFunction
    # `weights` is that on the nodes of each grid in turn. The first node is the intercept's, and has it all.
    if over_all_rows is None:
        weights = sample.weights @ sample.placement.matrix(list(grids.values()))
        loss = partial(summed_loss, sample, found.loss, sample.placement.matrix(components.grids))
        most_passes = _MOST_PASSES
    else:
        weights = over_all_rows(node_weights, list(grids.values()))
        loss = partial(over_all_rows, loss_on_grids, found.loss, components.grids)
        most_passes = _MOST_PASSES_OVER_BLOCKS
        # A prior is as strong whatever the number of rows, so the penalties stay.
        growth = weights[0] / sample.weights.sum()
        hessian = Hessian(found.gram, hessian.penalties, growth)
        tolerance += _NEGLIGIBLE_GAIN_A_ROW * growth * len(sample.y) * found.dispersion
    shares = np.split(weights / weights[0], np.cumsum(list(map(count_nodes, grids.values()))))
    centring = Centring(components, dict(zip(grids, shares, strict=False)))
    end = descend(loss, components, hessian, found.coefficients, tolerance, most_passes)
    coefficients = end.coefficients
    if wishes.monotone:
        coefficients = monotone.constrained(loss, centring, hessian, coefficients, wishes.monotone, tolerance)
    effects = centring.tables(coefficients)
    monotone.make_exact(centring, effects, wishes.monotone)
    return AdditiveFit(found.loss, end.converged, end.passes, centring, effects, hessian, found.dispersion)
