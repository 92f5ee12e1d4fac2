"""The metrics that are a weighted mean over rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from app.compute.arrays import EPSILON, Bools, Floats, Ints
from app.compute.links import sigmoid
from app.threads import Lazy


@dataclass(frozen=True)
class MetricOptions:
    classes: Sequence[bool | int | float | str] | None = None
    """None for regression. Of two, the second is the positive one."""
    threshold: float = 0.5
    delta: float = 1.0
    quantile: float = 0.5
    gamma: float = 2.0
    deviance_power: float | None = None
    """1 is Poisson, 2 is gamma, and between them is Tweedie. Without it there is no `deviance`."""
    theta: float = np.inf
    """At power 1 the variance is mean + mean² / theta, which is infinite for Poisson's."""
    binomial: bool = False
    """Whether the deviance is instead that of a share of trials."""
    centred: bool = True
    """False measures r2 against zero rather than against the mean."""
    frequency: bool = False
    """Whether a weight counts as that many rows in intervals. Otherwise the weights' scale does not matter."""

    @property
    def n_classes(self) -> int | None:
        return None if self.classes is None else len(self.classes)

    @property
    def multiclass(self) -> bool:
        return self.classes is not None and len(self.classes) > 2


def decide(predicted: Floats, options: MetricOptions) -> Ints | Bools:
    """The index of the class that each row is given."""
    return predicted.argmax(axis=-1) if options.multiclass else predicted >= options.threshold


class RowErrors:
    """Predictions, with any leading axes, and the intermediate values that several metrics share."""

    def __init__(
        self, actual: Floats, predicted: Floats | None, log_odds: Floats | None, options: MetricOptions
    ) -> None:
        self.actual = actual
        self.options = options
        self._predicted = predicted
        self._log_odds = log_odds

    @Lazy
    def predicted(self) -> Floats:
        if self._predicted is not None:
            return self._predicted
        assert self._log_odds is not None
        return sigmoid(self._log_odds)

    @Lazy
    def residual(self) -> Floats:
        return self.actual - self.predicted

    @Lazy
    def distance(self) -> Floats:
        return np.abs(self.residual)

    @Lazy
    def margin(self) -> Floats:
        """The log-odds of the true class."""
        log_odds = self._log_odds
        if log_odds is None:
            log_odds = _floored_log(self.predicted) - _floored_log(1 - self.predicted)
        return log_odds * (2 * self.actual - 1)

    @Lazy
    def log_loss(self) -> Floats:
        if self.options.multiclass:
            return -_floored_log(self.predicted[..., np.arange(len(self.actual)), self.actual.astype(np.intp)])
        # Several times faster than logaddexp, and as safe from overflow.
        return np.log1p(np.exp(-np.abs(self.margin))) - np.minimum(self.margin, 0)


def _floored_log(probability: Floats) -> Floats:
    # A probability of exactly 0 for the true class would make a mean over a million rows infinite.
    return np.log(np.maximum(probability, EPSILON))


def _huber(rows: RowErrors) -> Floats:
    within = np.minimum(rows.distance, rows.options.delta)
    return within * (rows.distance - 0.5 * within)


def _log_cosh(rows: RowErrors) -> Floats:
    distance = rows.distance
    if distance.mean() < 0.01:
        # The quicker form below is right to 1e-16, which leaves too few digits of a tiny mean.
        return distance + np.log1p(0.5 * np.expm1(-2 * distance))
    return distance + np.log(0.5 + 0.5 * np.exp(-2 * np.minimum(distance, 20)))


def _quantile(rows: RowErrors) -> Floats:
    return 0.5 * rows.distance + (rows.options.quantile - 0.5) * rows.residual


def _deviance(rows: RowErrors) -> Floats:
    y = rows.actual
    mean = rows.predicted
    power = rows.options.deviance_power
    assert power is not None
    if power == 1:
        of_events = y * np.log(np.where(y == 0, 1, y / mean))
        theta = rows.options.theta
        if rows.options.binomial:
            return 2 * (of_events + (1 - y) * np.log1p(np.where(y == 1, 0, -rows.residual / (1 - mean))))
        if np.isfinite(theta):
            return 2 * (of_events - (y + theta) * np.log1p(rows.residual / (mean + theta)))
        return 2 * (of_events - rows.residual)
    if power == 2:
        return 2 * (rows.residual / mean - np.log(y / mean))
    a, b = 1 - power, 2 - power
    return 2 * (y**b / (a * b) - np.where(y == 0, 0, y * mean**a) / a + mean**b / b)


def _brier(rows: RowErrors) -> Floats:
    if rows.options.multiclass:
        return np.square(rows.predicted - (rows.actual[:, None] == np.arange(rows.predicted.shape[-1]))).sum(axis=-1)
    return np.square(rows.residual)


def _zero_one(rows: RowErrors) -> Floats:
    return (decide(rows.predicted, rows.options) != rows.actual).astype(np.float64)


RowMetric = Callable[[RowErrors], Floats]

_REGRESSION: dict[str, RowMetric] = {
    "mse": lambda rows: np.square(rows.residual),
    "mae": lambda rows: rows.distance,
    "huber": _huber,
    "log_cosh": _log_cosh,
    "quantile": _quantile,
}
_ANY_CLASSES: dict[str, RowMetric] = {
    "accuracy": lambda rows: 1 - _zero_one(rows),
    "zero_one": _zero_one,
    "log_loss": lambda rows: rows.log_loss,
    # A known label has no entropy, so its divergence from the prediction is the cross-entropy.
    "kl_divergence": lambda rows: rows.log_loss,
    "brier": _brier,
}
_TWO_CLASSES: dict[str, RowMetric] = {
    "focal": lambda rows: rows.distance**rows.options.gamma * rows.log_loss,
    "exponential": lambda rows: np.exp(-rows.margin),
    "hinge": lambda rows: np.maximum(1 - rows.margin, 0),
}


def row_metrics(options: MetricOptions) -> dict[str, RowMetric]:
    if options.classes is None:
        return _REGRESSION if options.deviance_power is None else _REGRESSION | {"deviance": _deviance}
    return _ANY_CLASSES if options.multiclass else _ANY_CLASSES | _TWO_CLASSES
