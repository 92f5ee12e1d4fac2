"""The metric by which two models are compared, with parameters that favour neither."""

import math
import statistics
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from app.compute.metrics.summary import MetricOptions, tunable
from app.errors import Invalid, Notice, suggest
from app.spec.results import ModelReport
from app.training.plan.grid import winning_spec
from app.training.plan.metric import reported_options

_PARAMETERS = {"huber": "delta", "quantile": "quantile", "focal": "gamma", "deviance": "deviance_power"}


def shared_metric(name: str | None, first: ModelReport, second: ModelReport) -> tuple[str, MetricOptions, list[Notice]]:
    options, differing = _shared_options(first, second)
    metric = _metric(name, options)
    return metric, options, list(_parameters_differ(metric, differing, options))


def _shared_options(first: ModelReport, second: ModelReport) -> tuple[MetricOptions, list[str]]:
    """Losses are comparable only at one delta, quantile or power. Also gives those on which the models differ."""
    if first.classes != second.classes:
        a, b = ("a number" if one.classes is None else f"the classes {one.classes[:10]}" for one in (first, second))
        detail = f"The first model predicts {a} and the second {b}. They need the same target and positive class."
        raise Invalid("rows_differ", detail, field="models")
    of_first, of_second = reported_options(first), reported_options(second)
    shared: dict[str, Any] = {}
    differing = []
    for name in _PARAMETERS.values():
        default = getattr(MetricOptions, name)
        # A model that has no such loss, and gives no value, has no say.
        values = {
            getattr(options, name)
            for report, options in ((first, of_first), (second, of_second))
            if getattr(options, name) != default or name in _own_parameters(report)
        }
        shared[name] = statistics.fmean(values) if values else default
        if len(values) > 1:
            differing.append(name)
    # No deviance lies midway between the binomial's and a negative binomial's, and Poisson's suits them all.
    if (of_first.theta, of_first.binomial) != (of_second.theta, of_second.binomial):
        shared |= {"theta": math.inf, "binomial": False}
        differing.append("theta")
    return replace(of_first, frequency=of_first.frequency and of_second.frequency, **shared), differing


def _own_parameters(report: ModelReport) -> Collection[str]:
    loss = winning_spec(report).loss
    return loss.metric_parameters() if loss else ()


def _parameters_differ(metric: str, differing: list[str], options: MetricOptions) -> Iterator[Notice]:
    if (name := _PARAMETERS.get(metric, "")) in differing:
        message = (
            f"The models differ in the {name.replace('_', ' ')} of {metric!r}, so both were scored midway, at "
            f"{getattr(options, name):.4g}. A metric without a parameter, such as 'mae', favours neither."
        )
        yield Notice(code="parameters_differ", message=message)
    elif metric == "deviance" and "theta" in differing and options.deviance_power == 1:
        message = "The models have different deviances, or values of theta, so both were scored by Poisson's deviance."
        yield Notice(code="parameters_differ", message=message)


def _metric(name: str | None, options: MetricOptions) -> str:
    metrics = tunable(options.n_classes)
    if options.deviance_power is None:
        metrics.pop("deviance", None)
    name = name or ("mse" if options.classes is None else "auc")
    if name not in metrics:
        detail = f"These models have no metric {name[:100]!r}.{suggest(name, metrics)} They have {', '.join(metrics)}."
        raise Invalid("unknown_metric", detail, field="metric")
    return name
