"""How a model's prediction moves with one numeric input, averaged over a sample of its training rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from app.compute.arrays import Floats
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import plain
from app.features.encoding import spell
from app.features.frame import Frame, take_rows
from app.scoring.quantities import Quantity, quantities
from app.scoring.scorer import Scorer
from app.scoring.what_if import WhatIf
from app.services.evaluation.scored_model import ScoredModel
from app.services.evaluation.training_sample import evenly, has_its_dataset, training_sample
from app.spec.base import Label
from app.spec.columns import find_column
from app.spec.plots import FittedCurve
from app.spec.results import Effect

_GRID_POINTS = 80
_SHOWN_ROWS = 600
_AVERAGED_ROWS = 100


def has_fitted_curve(scored: ScoredModel) -> bool:
    return has_its_dataset(scored) and bool(scored.scoring.encoding.numbers)


def fitted_curve(scored: ScoredModel, feature: str | None, classes: Sequence[Label | None]) -> FittedCurve:
    """A line for each of `classes`, or one for a regression."""
    scorer = Scorer(scored.scoring)
    inputs, scores = training_sample(scored, _SHOWN_ROWS)
    sample = WhatIf(scorer, inputs, len(scores.rows))
    choices = {each.name: each for each in quantities(scorer.model)}
    values = {name: each.values(sample) for name, each in choices.items()}
    if feature is None:
        name = _strongest(values, scores, scored.report.effects or [])
    else:
        name = find_column(feature, list(choices), "feature")
    x = values[name]
    ranges = {variable.name: variable.range for variable in scorer.model.encoding.numbers}
    low, high = ranges.get(name) or (np.nanmin(x), np.nanmax(x))
    grid = np.linspace(low, high, _GRID_POINTS)
    means = _sweep(scorer, inputs, scores, choices[name], grid)
    target = scored.report.spec.target
    labels = scored.report.classes
    actual: Floats | None = scores.actual
    if labels is None:
        quantity = target
        lines = {"Model": means}
    else:
        shares = means if scored.options.multiclass else np.column_stack([1 - means, means])
        drawn = [scored.class_index(label) for label in classes]
        quantity = f"Probability of {target}"
        lines = {spell(labels[one]): shares[:, one] for one in drawn}
        actual = scores.against_rest(drawn[0]).actual if len(drawn) == 1 else None
    return FittedCurve(
        feature=name,
        quantity=quantity,
        averaged=len(scorer.model.inputs) > 1,
        **plain({"grid": grid, "lines": lines, "x": x, "y": actual}),
    )


@np.errstate(all="ignore")
def _strongest(values: Mapping[str, Floats], scores: Scores, effects: Sequence[Effect]) -> str:
    """By its effects where the model has them, since a U shape has no correlation with the predictions.

    A variable that has only two values makes no curve, so it is the last choice.
    """
    importance = [sum(each.importance or 0 for each in effects if name in each.axes) for name in values]
    numbers = np.array(list(values.values()))
    predicted = np.atleast_2d(scores.predicted.T)
    means = np.nan_to_num(numbers).sum(axis=1) / np.isfinite(numbers).sum(axis=1)
    centred = np.nan_to_num(numbers - means[:, None])
    correlation = np.abs(centred @ predicted.T).max(axis=1) / np.linalg.norm(centred, axis=1)
    continuous = (np.diff(np.sort(numbers), axis=1) > 0).sum(axis=1) > 1
    return list(values)[np.lexsort((np.nan_to_num(correlation), importance, continuous))[-1]]


def _sweep(scorer: Scorer, inputs: Frame, scores: Scores, quantity: Quantity, grid: Floats) -> Floats:
    picked = evenly(len(scores.rows), _AVERAGED_ROWS)
    rows = WhatIf(scorer, take_rows(inputs, picked), len(picked))
    weights = scores.take(picked).weights
    swept = (rows.score(quantity.set_to(rows, np.full(len(picked), value)))[1] for value in grid)
    return np.array([np.average(each.predicted, axis=0, weights=weights) for each in swept])
