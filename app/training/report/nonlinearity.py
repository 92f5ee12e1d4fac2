"""Whether curves would do much better than a linear model's lines, judged on a sample of its training rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, logit

from app.compute.additive.axes import InputAxis, InputFacts
from app.compute.additive.copies import without_copies
from app.compute.additive.rows import AdditiveRows, Derivatives, left_for_residuals
from app.compute.additive.search import fit_curves
from app.compute.arrays import TINY, Floats, Ints
from app.compute.design.threads import one_blas_thread
from app.compute.losses import Loss
from app.compute.metrics.scores import Scores
from app.errors import Notice
from app.features.functions import MISSING_FLAG
from app.spec.results import Fit
from app.training.cv.final import Fitted
from app.training.models.losses import loss_for
from app.wording import listed

_WORTH_SAYING = 0.05
_LEAST_ROWS = 100
_FALSE_ALARMS = 0.001
_WAVES = 4
_RIDGE = 1e-8
_MOST_BENT = 8
_MOST_SCREENED = 200


def nonlinearity(fitted: Fitted, fit: Fit, n_classes: int | None) -> Iterator[Notice]:
    spec = fitted.fitter.spec
    if spec.model.type != "linear" or not spec.loss or not spec.loss.smooth or spec.calibrated or spec.class_weight:
        return
    loss = loss_for(spec.model, n_classes) if n_classes else spec.loss_of(fit)
    assert loss is not None
    if loss.link == "one_vs_rest" or fitted.final.separated is not None:
        return
    rows, names = _sample(fitted, loss)
    if not names or not np.isfinite(rows.offset).all():
        return
    rows = without_copies(rows, classifies=loss.classifies)
    if len(rows.y) < _LEAST_ROWS:
        return
    with one_blas_thread(), np.errstate(all="ignore"):
        bent = _bent(rows, loss)
        gain = _gain_from_curves(rows, bent, loss) if len(bent) else 0
    if gain >= _WORTH_SAYING:
        columns = list(dict.fromkeys(names[index] for index in bent))
        message = (
            f"The effect of {listed(columns)} is not a straight line: on a sample, curves cut the held-out loss by "
            f"about {gain:.0%}. Set `model` to 'additive' for a model that has them, and can still be read."
        )
        yield Notice(code="nonlinear", message=message, column=columns[0], columns=columns)


def _sample(fitted: Fitted, loss: Loss) -> tuple[AdditiveRows, list[str]]:
    """The numbers that are features by themselves, and their names. The linear model's scores are the offset."""
    shared = fitted.fitter.shared
    places: dict[str, int] = {}
    for row, term in enumerate(shared.encoder.dense_terms, 1):
        if len(term.factors) == 1 and term.factors[0].function != MISSING_FLAG and len(places) < _MOST_SCREENED:
            places.setdefault(shared.candidate.layout.numbers[term.factors[0].variable].column, row)
    numbers = fitted.sample.rows
    order = np.argsort(numbers)
    x = fitted.sample.dense[list(places.values())].take(order, axis=1)
    # Numbers of another type would have all the training rows converted.
    scores = fitted.train.take(np.searchsorted(fitted.train.rows, numbers[order].astype(fitted.train.rows.dtype)))
    weights = scores.weights_or_ones
    rows = AdditiveRows(x, scores.actual, weights, np.ones_like(weights), _z(scores, loss))
    groups = fitted.fitter.observed.groups
    return rows.in_groups(groups.of_row[numbers[order]] if groups else None, [False] * len(x)), list(places)


@np.errstate(all="ignore")
def _z(scores: Scores, loss: Loss) -> Floats:
    if loss.link == "logit":
        return (logit(scores.predicted) if scores.log_odds is None else scores.log_odds)[None]
    predicted = np.atleast_2d(scores.predicted.T)
    return predicted if loss.link == "identity" else np.log(np.maximum(predicted, 1e-300))


def _bent(rows: AdditiveRows, loss: Loss) -> Ints:
    """The inputs along which the residuals wave by more than chance, most first: a score test on cosines of ranks."""
    derivatives = Derivatives.at(rows, loss, rows.offset)
    waves = _waves(rows.x)
    standard = (rows.x - rows.x.mean(axis=1, keepdims=True)) / np.maximum(rows.x.std(axis=1, keepdims=True), TINY)
    lines = np.stack([np.ones_like(standard), standard], axis=1)
    statistics = np.zeros(len(rows.x))
    for gradient, curvature in zip(derivatives.gradient, derivatives.curvature, strict=True):
        weighted = (lines * (curvature / curvature.mean())).mT
        terms = waves - (waves @ weighted) @ np.linalg.pinv(lines @ weighted, hermitian=True) @ lines
        terms *= gradient / (np.abs(gradient).max() or 1)
        totals = terms.sum(axis=2)
        # The ridge keeps rounding from counting, where an input has too few values to wave.
        variances = terms @ terms.mT + _RIDGE * np.eye(_WAVES)
        statistics += np.vecdot(totals, np.linalg.solve(variances, totals[..., None])[..., 0])
    if rows.groups is not None:
        left = left_for_residuals(1, rows.groups.count * loss.outputs)
        of_a_mean = rows.groups.design_effect_of_a_mean(derivatives.gradient, derivatives.noise, left)
        statistics /= [rows.groups.design_effect([index], of_a_mean) for index in range(len(rows.x))]
    first = np.argsort(-statistics, kind="stable")[:_MOST_BENT]
    return first[chdtrc(_WAVES * loss.outputs, statistics[first]) < _FALSE_ALARMS / len(rows.x)]


def _waves(x: Floats) -> Floats:
    """(inputs, waves, n). Equal values have the same rank."""
    n_rows = x.shape[1]
    order = np.argsort(x, axis=1)
    rises = np.diff(np.take_along_axis(x, order, axis=1), prepend=-np.inf) > 0
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.maximum.accumulate(rises * np.arange(n_rows), axis=1), axis=1)
    by_rank = np.cos(np.pi * np.outer(np.arange(1, _WAVES + 1), np.arange(n_rows) / n_rows))
    return by_rank.take(ranks, axis=1).swapaxes(0, 1)


def _gain_from_curves(sample: AdditiveRows, bent: Ints, loss: Loss) -> float:
    groups = None if sample.groups is None else sample.groups.of_row
    rows = replace(sample, x=sample.x[bent]).in_groups(groups, [False] * len(bent))
    axes = [InputAxis(index, values, rows.weights, InputFacts()) for index, values in enumerate(rows.x)]
    left_out = fit_curves(rows, axes, loss).left_out
    with_lines, with_curves = (loss.value(rows.y, z) @ rows.weights for z in (rows.offset, left_out))
    return float(1 - with_curves / with_lines)
