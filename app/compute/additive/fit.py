"""An additive fit from end to end: its form is chosen on a sample, and its coefficients are fitted to all rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from app.compute.additive import bands, monotone, reach
from app.compute.additive.axes import InputAxis, InputFacts
from app.compute.additive.centring import Centring, Tables, table_grids
from app.compute.additive.components import Components, Inputs
from app.compute.additive.copies import without_copies
from app.compute.additive.descent import NEGLIGIBLE_GAIN, Hessian, LossFunction, descend
from app.compute.additive.gram import Gram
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
    coefficients: Floats
    gram: Gram
    hessian: Hessian
    dispersion: float
    flattened: list[int]
    """The monotone inputs that their constraints have left with next to no effect."""

    @property
    def base(self) -> Floats:
        return self.effects[()][:, 0]

    def edf(self) -> dict[Inputs, float]:
        of_column = self.hessian.edf().sum(axis=0)
        totals = dict.fromkeys(self.effects, 0.0)
        for component, columns in self.centring.components:
            totals[component.inputs] += float(of_column[columns].sum())
        return totals

    def tables_within_rows(self) -> dict[Inputs, EffectTable]:
        """Every effect is level beyond the rows, as steps are."""
        grids = self.centring.grids
        return {inputs: EffectTable(grid, self.effects[inputs]) for inputs, grid in grids.items() if inputs}

    def tables(self, with_trend: Sequence[int]) -> dict[Inputs, EffectTable]:
        """The curves `with_trend` go on without end, and other straight ones as far as their reach."""
        shares = self.centring.shares
        tables = self.tables_within_rows()
        for inputs in tables.keys() & {(index,) for index in with_trend}:
            tables[inputs] = replace(tables[inputs], trend=reach.slope_of(tables[inputs], shares[inputs]))
        for inputs, share_of_range in reach.reaches(tables, shares, log_link=self.loss.link == "log").items():
            tables[inputs] = reach.extended(tables[inputs], shares[inputs], share_of_range)
        return tables

    def shares(self, tables: dict[Inputs, EffectTable]) -> Tables:
        """Of the training weight, on the nodes of `tables`."""
        shares = {inputs: self.centring.shares[inputs] for inputs in tables}
        return shares | {inputs: reach.with_ends(shares[inputs], 0, 0) for inputs in self._extended(tables)}

    def std_errors(self, tables: dict[Inputs, EffectTable]) -> Tables:
        """On the nodes of `tables`."""
        errors = bands.std_errors(self.centring, self.gram, self.hessian, self.coefficients, self.dispersion)
        for inputs in self._extended(tables):
            errors[inputs] = reach.extended_errors(errors[inputs], tables[inputs])
        return errors

    def _extended(self, tables: dict[Inputs, EffectTable]) -> list[Inputs]:
        return [inputs for inputs, table in tables.items() if table.grid != self.centring.grids[inputs]]


@np.errstate(over="ignore", invalid="ignore")
def fit_additive(
    sample: AdditiveRows, facts: Sequence[InputFacts], wishes: Wishes, over_all_rows: SumOverRows | None = None
) -> AdditiveFit:
    """Without `over_all_rows`, the sample is all of them."""
    distinct = without_copies(sample, classifies=wishes.losses[0].classifies).with_weights_capped()
    axes = [InputAxis(index, distinct.x[index], distinct.weights, facts[index]) for index in range(len(facts))]
    found = search(distinct, axes, wishes)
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
        growth = weights[0] / sample.weights.sum()
        # The cases of one counted row are in the sample together or not at all.
        copies = max(min(len(sample.y), sample.cases.sum()) / distinct.cases.sum(), 1)
        components = _among_all_rows(components, growth, copies)
        # A prior is as strong whatever the number of rows, so a penalty changes only with its design effect.
        before_and_after = zip(found.components.all, components.all, strict=True)
        changes = [after.design_effect / before.design_effect for before, after in before_and_after]
        hessian = Hessian(found.gram, hessian.penalties * components.by_column(changes), growth)
        tolerance += _NEGLIGIBLE_GAIN_A_ROW * growth * len(sample.y) * found.dispersion
    shares = np.split(weights / weights[0], np.cumsum(list(map(count_nodes, grids.values()))))
    centring = Centring(components, dict(zip(grids, shares, strict=False)))
    end = descend(loss, components, hessian, found.coefficients, tolerance, most_passes)
    effects = centring.tables(end.coefficients)
    flattened = []
    if wishes.monotone:
        free = effects
        held = monotone.constrained(loss, centring, hessian, end.coefficients, wishes.monotone, tolerance)
        effects = centring.tables(held)
        monotone.make_exact(centring, effects, wishes.monotone)
        lost = monotone.flattened(centring, hessian, found.dispersion, free, effects)
        flattened = [index for index in lost if index in wishes.monotone]
    return AdditiveFit(
        loss=found.loss,
        converged=end.converged,
        passes=end.passes,
        centring=centring,
        effects=effects,
        # The bands release the penalties. Under a large one, they would magnify what is left to the optimum.
        coefficients=end.coefficients + end.step_left,
        gram=found.gram,
        hessian=hessian,
        dispersion=found.dispersion,
        flattened=flattened,
    )


def _among_all_rows(components: Components, growth: float, copies: float) -> Components:
    """With the design effects of all the rows, which have more of each group, and of each row's copies, than a sample.

    With `growth` times as many rows, a design effect d becomes  1 + (d - 1) × growth.
    `copies` is the sample's number of rows for each distinct one, which its dispersion already allows for.
    """
    more_copies = (1 + (copies - 1) * growth) / copies
    design_effects = [(1 + (each.design_effect - 1) * growth) * more_copies for each in components.all]
    return Components(
        [replace(each, design_effect=new) for each, new in zip(components.all, design_effects, strict=True)]
    )
