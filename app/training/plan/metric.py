"""Which metric a model is tuned by, and the parameters that its metrics are taken at."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from app.compute.losses import LOSSES, Loss, parameters_of
from app.compute.metrics.summary import MetricOptions, tunable
from app.errors import Invalid, suggest
from app.spec.base import Label
from app.spec.results import ModelReport
from app.spec.training import TrainingSpec
from app.training.candidate import SettledSpec
from app.training.plan.grid import winning_spec

_LOSS_PARAMETERS = {name for loss in LOSSES for name in parameters_of(loss)}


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


def shared_options(
    request: TrainingSpec, specs: Sequence[SettledSpec], classes: Sequence[Label] | None
) -> MetricOptions:
    """One measure for all candidates: a parameter is theirs where they agree on it, and otherwise the request's."""
    model = request.model
    options = MetricOptions(
        classes=classes,
        threshold=request.threshold if isinstance(request.threshold, float) else 0.5,
        delta=model.delta or 1,
        quantile=model.quantile,
        gamma=model.gamma,
        frequency=request.weight_type == "frequency",
    )
    values = _stated_parameters(specs)
    if "deviance_power" in values:
        options = replace(options, deviance_power=model.power)
    return replace(options, **{name: stated.pop() for name, stated in values.items() if len(stated) == 1})


def _stated_parameters(specs: Sequence[SettledSpec]) -> dict[str, set[Any]]:
    """The values that the specs' losses have for each parameter of a metric."""
    values: dict[str, set[Any]] = defaultdict(set)
    for spec in specs:
        if spec.loss and not spec.loss.estimated_parameter:
            for name, value in spec.loss.metric_parameters().items():
                values[name].add(value)
    return values


def own_options(shared: MetricOptions, loss: Loss | None, threshold: float | None) -> MetricOptions:
    """For a finished model."""
    parameters: dict[str, Any] = {"deviance_power": None} | (loss.metric_parameters() if loss else {})
    return replace(shared, threshold=0.5 if threshold is None else threshold, **parameters)


def reported_options(report: ModelReport) -> MetricOptions:
    shared = shared_options(report.spec, [], report.classes)
    return own_options(shared, winning_spec(report).loss_of(report.fit), report.threshold)
