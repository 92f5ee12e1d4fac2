"""The guess that a model must beat: it knows the training rows' target and offset, and none of the inputs."""

from dataclasses import replace

import numpy as np

from app.compute.arrays import Floats
from app.compute.inference.null_fit import fit_beside
from app.compute.losses import Loss, make_loss
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, baseline, evaluate
from app.scoring.model import Model
from app.scoring.scorer import Predicted
from app.spec.results import Metrics

_FOR_THE_MEAN = {"identity": "squared", "logit": "binomial"}


def null_intercept(loss: Loss, train: Scores, offset: Floats, exposure_power: float) -> float:
    """Like the baseline without an offset, it estimates a mean or a probability, whatever the model's own loss."""
    if loss.link in _FOR_THE_MEAN:
        loss = make_loss(_FOR_THE_MEAN[loss.link], {})
    weights = train.weights_or_ones
    if train.exposure is not None:
        weights = weights * train.exposure**exposure_power
    return fit_beside(offset, loss, train.actual, weights)[0]


def constant_baseline(scores: Scores, train: Scores, options: MetricOptions) -> Metrics:
    """The training mean, or the class shares, on the rows of `scores`."""
    if options.classes is None:
        return baseline(scores, float(np.average(train.actual, weights=train.weights)), options)
    totals = np.bincount(train.actual.astype(np.intp), train.weights, len(options.classes))
    return baseline(scores, totals / totals.sum(), options)


def offset_baseline(scores: Scores, offset: Floats, model: Model, options: MetricOptions) -> Metrics:
    assert model.null_intercept is not None
    made = Predicted.of(model.predictor.output_link(model.n_classes), (model.null_intercept + offset)[None])
    return evaluate(replace(scores, predicted=made.predicted, log_odds=made.log_odds), options)
