"""The parameters that a model's metrics are taken at."""

from collections.abc import Sequence

from app.compute.row_metrics import MetricOptions
from app.spec.base import Label
from app.spec.training import TrainingSpec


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
