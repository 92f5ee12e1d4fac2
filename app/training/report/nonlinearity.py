"""Whether curves would do much better than a linear model's lines, judged on a sample of its training rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, logit
from threadpoolctl import threadpool_limits

from app.compute.additive.axes import InputAxis, InputFacts
from app.compute.additive.rows import Derivatives, InputRows
from app.compute.additive.search import fit_curves
from app.compute.arrays import Floats, Ints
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
    if len(rows.y) < _LEAST_ROWS or not np.isfinite(rows.offset).all():
        return
    with threadpool_limits(1, user_api="blas"), np.errstate(all="ignore"):
        bent = _bent(rows, loss)
        gain = _gain_from_curves(replace(rows, x=rows.x[bent]), loss) if len(bent) else 0
    if gain >= _WORTH_SAYING:
        columns = list(dict.fromkeys(names[index] for index in bent))
        message = (
            f"The effect of {listed(columns)} is not a straight line: on a sample, curves cut the held-out loss by "
            f"about {gain:.0%}. Set `model` to 'additive' for a model that has them, and can still be read."
        )
        yield Notice(code="nonlinear", message=message, column=columns[0], columns=columns)


def _sample(fitted: Fitted, loss: Loss) -> tuple[InputRows, list[str]]:
    """The numbers that are features by themselves, and their names. The linear model's scores are the offset."""
    shared = fitted.fitter.shared
    places: dict[str, int] = {}
    for row, term in enumerate(shared.encoder.dense_terms, 1):
        if len(term.factors) == 1 and term.factors[0].function != MISSING_FLAG and len(places) < _MOST_SCREENED:
            places.setdefault(shared.candidate.layout.numbers[term.factors[0].variable].column, row)
    numbers = np.concatenate([sample.rows for sample in fitted.sample])
    order = np.argsort(numbers)
    x = np.hstack([sample.dense[list(places.values())] for sample in fitted.sample])[:, order]
    scores = fitted.train.take(np.searchsorted(fitted.train.rows, numbers[order]))
    weights = scores.weights_or_ones
    return InputRows(x, scores.actual, weights, np.ones_like(weights), _z(scores, loss)), list(places)


@np.errstate(all="ignore")
def _z(scores: Scores, loss: Loss) -> Floats:
    if loss.link == "logit":
        return (logit(scores.predicted) if scores.log_odds is None else scores.log_odds)[None]
    predicted = np.atleast_2d(scores.predicted.T)
    return predicted if loss.link == "identity" else np.log(np.maximum(predicted, 1e-300))


def _bent(rows: InputRows, loss: Loss) -> Ints:
    """The inputs along which the residuals wave by more than chance, most first: a score test on cosines of ranks."""
    derivatives = Derivatives.at(rows, loss, rows.offset)
    n_inputs, n_rows = rows.x.shape
    p_values = np.ones(n_inputs)
    for index, values in enumerate(rows.x):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) <= 2:
            continue
        ranks = (np.cumsum(counts) - counts / 2) / n_rows
        line = np.vstack([np.ones(n_rows), (values - values.mean()) / (values.std() or 1)])
        waves = np.cos(np.pi * np.outer(np.arange(1, _WAVES + 1), ranks))[:, places]
        statistic = 0.0
        for gradient, curvature in zip(derivatives.gradient, derivatives.curvature, strict=True):
            weighted = line * curvature
            beyond_line = waves - (waves @ weighted.T) @ np.linalg.pinv(line @ weighted.T) @ line
            terms = np.where(np.abs(beyond_line) > 1e-9, beyond_line, 0) * gradient
            total = terms.sum(axis=1)
            statistic += total @ np.linalg.pinv(terms @ terms.T, rtol=1e-9, hermitian=True) @ total
        p_values[index] = chdtrc(_WAVES * loss.outputs, statistic)
    first = np.argsort(p_values, kind="stable")[:_MOST_BENT]
    return first[p_values[first] < _FALSE_ALARMS / max(n_inputs, 1)]


def _gain_from_curves(rows: InputRows, loss: Loss) -> float:
    axes = [InputAxis(index, values, rows.weights, InputFacts()) for index, values in enumerate(rows.x)]
    left_out = fit_curves(rows, axes, loss).left_out
    with_lines, with_curves = (loss.value(rows.y, z) @ rows.weights for z in (rows.offset, left_out))
    return float(1 - with_curves / with_lines)
