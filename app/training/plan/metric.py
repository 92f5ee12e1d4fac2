"""Which metric a model is tuned by, and the parameters that its metrics are taken at."""

import inspect
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.compute.arrays import Floats
from app.compute.losses import LOSSES
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, tunable
from app.errors import Invalid, suggest
from app.spec.base import Label
from app.spec.results import ModelReport
from app.training.candidate import SettledSpec
from app.training.plan.grid import winning_spec

_LOSS_PARAMETERS = {name for loss in LOSSES.values() for name in inspect.signature(loss).parameters}


def settle_metric(metric: str | None, specs: Sequence[SettledSpec], n_classes: int | None) -> str:
    known = _known_metrics(n_classes, deviance=all(spec.loss and spec.loss.metric == "deviance" for spec in specs))
    if metric is not None:
        return _checked(metric, known, "tune.metric")
    # Losses of different kinds or parameters are not on one scale.
    losses = {tuple(getattr(spec.model, name) for name in ("loss", *_LOSS_PARAMETERS)) for spec in specs}
    loss = specs[0].loss
    if len(losses) == 1 and loss and loss.metric in known:
        return loss.metric
    return "mse" if n_classes is None else "log_loss"


def known_metric(metric: str, options: MetricOptions, field: str) -> str:
    return _checked(metric, _known_metrics(options.n_classes, deviance=options.deviance_power is not None), field)


def _known_metrics(n_classes: int | None, *, deviance: bool) -> list[str]:
    return [name for name in tunable(n_classes) if deviance or name != "deviance"]


def _checked(metric: str, known: list[str], field: str) -> str:
    if metric not in known:
        detail = f"This model has no metric {metric!r:.100}.{suggest(metric, known)} It has {', '.join(known)}."
        raise Invalid("unknown_metric", detail, field=field)
    return metric


def metric_options(
    spec: SettledSpec, classes: Sequence[Label] | None, threshold: float | None, estimate: float | None
) -> MetricOptions:
    """`estimate` is for a parameter of the loss that the spec left open, such as Huber's delta."""
    options = MetricOptions(
        classes=classes,
        threshold=0.5 if threshold is None else threshold,
        gamma=spec.model.gamma,
        frequency=spec.weight_type == "frequency",
    )
    loss = spec.loss
    if loss is None:
        return options
    if estimate and loss.estimated_parameter:
        loss = loss.with_estimate(estimate)
    return replace(options, **loss.metric_parameters())


def reported_options(report: ModelReport) -> MetricOptions:
    return metric_options(winning_spec(report), report.classes, report.threshold, report.fit.delta)


def constant_prediction(train: Scores, options: MetricOptions) -> float | Floats:
    """What the baseline predicts: the training mean, or the class shares."""
    if options.classes is None:
        return float(np.average(train.actual, weights=train.weights))
    totals = np.bincount(train.actual.astype(np.intp), train.weights, len(options.classes))
    return totals / totals.sum()
