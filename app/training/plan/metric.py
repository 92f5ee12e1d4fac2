"""The parameters that a model's metrics are taken at."""

from collections.abc import Sequence

import numpy as np

from app.compute.arrays import Floats
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, tunable
from app.errors import Invalid, suggest
from app.spec.base import Label
from app.spec.results import ModelReport
from app.spec.training import TrainingSpec
from app.training.plan.grid import as_selected


def metric_options(
    spec: TrainingSpec, classes: Sequence[Label] | None, threshold: float | None, delta: float | None
) -> MetricOptions:
    """`delta` is Huber's, where a fit estimated it."""
    model = spec.model
    return MetricOptions(
        classes=classes,
        threshold=0.5 if threshold is None else threshold,
        delta=(delta or model.delta or 1) if model.loss == "huber" else 1,
        quantile=model.quantile if model.loss == "quantile" else 0.5,
        gamma=model.gamma,
        deviance_power={"poisson": 1, "gamma": 2, "tweedie": model.power}.get(model.loss or ""),
        frequency=spec.weight_type == "frequency",
    )


def reported_options(report: ModelReport) -> MetricOptions:
    """For a stored model, whose spec may still hold the whole grid."""
    return metric_options(as_selected(report.spec, report.selected), report.classes, report.threshold, report.fit.delta)


def known_metric(metric: str, options: MetricOptions, field: str) -> str:
    known = tunable(None if options.classes is None else len(options.classes))
    if options.deviance_power is None:
        known.pop("deviance", None)
    if metric not in known:
        detail = f"This model has no metric {metric!r:.100}.{suggest(metric, known)} It has {', '.join(known)}."
        raise Invalid("unknown_metric", detail, field=field)
    return metric


def constant_prediction(train: Scores, options: MetricOptions) -> float | Floats:
    """What the baseline predicts: the training mean, or the class shares."""
    if options.classes is None:
        return float(np.average(train.actual, weights=train.weights))
    totals = np.bincount(train.actual.astype(np.intp), train.weights, len(options.classes))
    return totals / totals.sum()
