"""Average marginal effects: the mean change in the prediction along each number, and from each label's reference.

Each is a contrast: a weighted sum, over the rows, of the difference between two predictions. For a slope the two are
a small step apart, so it passes through every term and expression that the input is in.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csc_array

from app.analyses.conditions import conditions, sloping_columns
from app.compute.arrays import Bools, Floats
from app.compute.links import slopes
from app.compute.metrics.summary import plain
from app.features.encoder import Encoded
from app.features.encoding import LabelVariable
from app.features.expressions.tree import Node
from app.features.frame import Labels
from app.features.variables import Variables
from app.progress import Tick, ticking
from app.scoring.effects.importance import own_sizes
from app.scoring.effects.margins import Margins
from app.scoring.predictors.additive import Additive
from app.scoring.quantities import Quantity, quantities
from app.scoring.what_if import WhatIf
from app.spec.analysis_results import MarginalEffect
from app.spec.results import Coefficient

if TYPE_CHECKING:
    from app.compute.inference.coefficients import JointCovariance

_STEP = 1e-4
"""Of the value, or of its spread. A central difference is then right to about eight digits."""


@dataclass(frozen=True)
class _Contrast:
    after: Variables
    before: Variables
    weights: Floats
    spread: float
    between: tuple[float, float] | None = None


def marginal_effects(
    rows: WhatIf, weights: Floats, covariance: "JointCovariance | None", coefficients: Sequence[Coefficient], tick: Tick
) -> list[MarginalEffect]:
    """Without a covariance there are no standard errors."""
    model = rows.scorer.model
    margins = Margins(model.encoding, coefficients)
    shares = weights / weights.sum()
    contrasts: dict[str, Callable[[], _Contrast]] = {}
    sloping = sloping_columns(model)
    for quantity in quantities(model):
        if quantity.variable.column in sloping:
            contrasts[quantity.name] = partial(_along, rows, quantity, shares)
    for index, label in enumerate(model.encoding.labels):
        for term, slot in _levels(label).items():
            contrasts[term] = partial(_against, rows, index, slot, shares)
    labelled = {label.name for label in model.encoding.labels}
    for condition, name in conditions(model).items():
        contrasts[f"{name}=true" if name in labelled else name] = partial(_switch, rows, condition, shares)
    made = ticking(contrasts.items(), len(contrasts), tick)
    found = {term: list(_effects(rows, term, make(), covariance, margins)) for term, make in made}
    for label in model.encoding.labels:
        _relate_levels(label, found)
    return [effect for effects in found.values() for effect in effects]


def _levels(label: LabelVariable) -> dict[str, int]:
    """The term and the slot of each but the reference."""
    reference = label.reference or 0
    return {f"{label.name}={level}": slot for slot, level in enumerate(label.slot_names) if slot != reference}


def _relate_levels(label: LabelVariable, found: dict[str, list[MarginalEffect]]) -> None:
    """A level's importance depends on the label's other levels."""
    levels = _levels(label)
    shares = np.array([label.shares[slot] for slot in levels.values()])
    for effects in zip(*(found[term] for term in levels), strict=True):
        sizes = own_sizes(np.array([effect.estimate or 0 for effect in effects], float), shares)
        for effect, size in zip(effects, sizes.tolist(), strict=True):
            effect.reference = label.slots[label.reference or 0]
            effect.importance = size * (effect.spread or 0)


def _switch(rows: WhatIf, condition: Node, shares: Floats) -> _Contrast:
    true, false = rows.supposing(condition, True), rows.supposing(condition, False)
    # Supposing what is so already leaves a row as it is.
    holds, fails = _unchanged(rows, true), _unchanged(rows, false)
    return _Contrast(true, false, shares, _spread(holds[holds != fails].astype(float), shares[holds != fails]))


def _unchanged(rows: WhatIf, supposed: Variables) -> Bools:
    here = rows.unchanged()
    same_numbers = np.isclose(supposed.numbers, here.numbers, rtol=0, atol=0, equal_nan=True)
    return same_numbers.all(axis=0) & (supposed.slots == here.slots).all(axis=0)


def _spread(x: Floats, shares: Floats) -> float:
    """The standard deviation of the values that are present."""
    present = ~np.isnan(x)
    return float(np.sqrt(np.cov(x[present], aweights=shares[present], ddof=0))) if present.any() else 0


def _along(rows: WhatIf, quantity: Quantity, shares: Floats) -> _Contrast:
    """No row lies between the values of an input that has two, so a slope there would be the model's guess."""
    x = quantity.values(rows)
    # The rows may be a sample that lacks a rare value.
    ends = [each.range or () for each in rows.scorer.model.encoding.numbers if each.name == quantity.name]
    values = np.unique(np.concatenate([x[~np.isnan(x)], *ends]))
    if len(values) == 2:
        before, after = (quantity.set_to(rows, np.full_like(shares, value)) for value in values)
        return _Contrast(after, before, shares, _spread(x, shares) / np.ptp(values), (values[0], values[1]))
    return _slope(rows, quantity, shares)


@np.errstate(all="ignore")
def _slope(rows: WhatIf, quantity: Quantity, shares: Floats) -> _Contrast:
    """Over the rows that have the input. Labels and conditions stay as they are: they have contrasts of their own."""
    x = quantity.values(rows)
    present = ~np.isnan(x)
    spread = (x[present].std() if present.any() else 0) or 1
    step = _STEP * np.clip(np.abs(x), _STEP * spread, spread)
    high, low = x + step, x - step
    here = rows.unchanged()
    above, below = quantity.set_to(rows, high).numbers, quantity.set_to(rows, low).numbers
    model = rows.scorer.model
    for row, variable in enumerate(model.encoding.numbers, 1):
        expression = model.expressions.get(variable.column)
        if expression and expression.kind == "condition":
            above[row] = below[row] = here.numbers[row]
            continue
        # A curve is flat beyond its training rows, and a clipped number beyond its bounds.
        bounds = variable.clip or (variable.range if isinstance(model.predictor, Additive) else None)
        if expression is None and bounds is None:
            continue
        value = here.numbers[row]
        rise, fall = (np.nan_to_num(np.abs(side[row] - value), nan=np.inf) for side in (above, below))
        # Where a term jumps or ends, the slope is that of the side on which it goes on.
        for side, ends, broken in ((above, high, rise > 100 * fall), (below, low, fall > 100 * rise)):
            if bounds is not None:
                broken |= _within(value, bounds) & ~_within(side[row], bounds)
            side[:, broken] = here.numbers[:, broken]
            ends[broken] = x[broken]
    weights = np.where(high > low, shares / (high - low), 0) / shares[present].sum()
    return _Contrast(replace(here, numbers=above), replace(here, numbers=below), weights, _spread(x, shares))


def _within(values: Floats, bounds: tuple[float, float]) -> Bools:
    return (bounds[0] <= values) & (values <= bounds[1])


def _against(rows: WhatIf, index: int, slot: int, shares: Floats) -> _Contrast:
    label = rows.scorer.model.encoding.labels[index]
    spread = np.sqrt(label.shares[slot] * (1 - label.shares[slot]))
    return _Contrast(_in_slot(rows, index, slot), _in_slot(rows, index, label.reference or 0), shares, spread)


def _in_slot(rows: WhatIf, index: int, slot: int) -> Variables:
    label = rows.scorer.model.encoding.labels[index]
    n_rows = len(rows.frame[label.column])
    if label.part is None and slot < len(label.levels):
        # Expressions that read the label follow it.
        return rows.changed(label.column, Labels(np.zeros(n_rows, np.int32), [label.levels[slot]]))
    variables = rows.unchanged()
    variables.slots[index] = slot
    return variables


@np.errstate(all="ignore")
def _effects(
    rows: WhatIf, term: str, contrast: _Contrast, covariance: "JointCovariance | None", margins: Margins
) -> Iterator[MarginalEffect]:
    scorer = rows.scorer
    column_map = scorer.columns.column_map
    sides = [rows.score(contrast.after), rows.score(contrast.before)]
    estimates = np.atleast_1d(contrast.weights @ (sides[0][1].predicted - sides[1][1].predicted))
    if covariance and covariance.inestimable.any():
        covariance = _if_estimable(covariance, sides[0][0], sides[1][0], column_map)
    for output, estimate in enumerate(estimates):
        std_error = margin = np.nan
        if covariance and scorer.link and np.isfinite(estimate):
            after, before = (
                encoded.sums(contrast.weights * slopes(scorer.link, own.predicted, output)) for encoded, own in sides
            )
            gradient = (after - before) @ column_map
            std_error = np.sqrt(covariance.variance(gradient))
            margin = std_error * margins.in_std_errors(gradient)
        label = scorer.model.classes[output] if scorer.model.classes and len(estimates) > 1 else None
        sizes = {"spread": contrast.spread, "importance": abs(estimate) * contrast.spread}
        figures = plain({"estimate": estimate + 0.0, "std_error": std_error, **sizes})
        ci = (estimate - margin, estimate + margin) if np.isfinite(margin) else None
        yield MarginalEffect(term=term, between=contrast.between, class_=label, ci=ci, **figures)


def _if_estimable(
    covariance: "JointCovariance", after: Encoded, before: Encoded, column_map: csc_array
) -> "JointCovariance | None":
    """Collinear columns that a contrast leaves as they are stay collinear, and so count only by their known sum."""
    # Any change in a column changes its total under random weights.
    weights = np.random.default_rng(0).random((1, after.variables.n_rows))
    totals = [each.sums(weights) for each in (after, before)]
    moved = np.flatnonzero((totals[0] - totals[1]) @ column_map)
    if covariance.inestimable[moved].any():
        return None
    return replace(covariance, inestimable=np.zeros_like(covariance.inestimable))
