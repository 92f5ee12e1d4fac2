"""Losses of the residual y - z."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.losses.base import ANY_NUMBER, Loss, PiecewiseLinear
from app.compute.quantiles import weighted_median


class ResidualLoss(Loss):
    task = "regression"
    link = "identity"
    domain = ANY_NUMBER
    has_likelihood = False
    dispersion = "estimated"
    separation = None


class Squared(ResidualLoss):
    name = "squared"
    description = "a linear regression"
    metric = "mse"
    has_likelihood = True
    least_squares = True

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        error = z - y
        return error**2 / 2, error

    def curvature(self, y: Floats, z: Floats) -> Floats:
        return np.ones_like(z)


class Absolute(ResidualLoss, PiecewiseLinear):
    name = "absolute"
    description = "a median regression"
    metric = "mae"
    estimates_quantile = True

    def pieces(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        return y, np.full(len(y), -1.0), np.ones(len(y))


@dataclass
class Quantile(ResidualLoss, PiecewiseLinear):
    name = "quantile"
    description = "a quantile regression"
    metric = "quantile"
    estimates_quantile = True

    quantile: float = 0.5

    def pieces(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        return y, np.full(len(y), self.quantile - 1), np.full(len(y), self.quantile)

    def metric_parameters(self) -> dict[str, Any]:
        return {"quantile": self.quantile}

    def estimand(self, target: str) -> str:
        return f"the {self.quantile:g} quantile of {target}"


@dataclass
class Huber(ResidualLoss):
    name = "huber"
    description = "a robust (Huber) regression"
    metric = "huber"
    robust = True

    delta: float | Floats | None = None
    """None asks the solver to estimate it, and reads as 1 until then. An array is (folds, 1, 1)."""

    @property
    def _width(self) -> float | Floats:
        return 1.0 if self.delta is None else self.delta

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        error = z - y
        slope = np.clip(error, -self._width, self._width)
        return slope * (error - slope / 2), slope

    def curvature(self, y: Floats, z: Floats) -> Floats:
        return (np.abs(z - y) <= self._width).astype(float)

    def curvature_near(self, y: Floats, z: Floats, radius: Floats) -> Floats:
        return np.maximum(self.curvature(y, z), _spread_kink(z - y, self._width, radius))

    def select(self, folds: Ints) -> Loss:
        return Huber(self.delta[folds]) if isinstance(self.delta, np.ndarray) else self

    def metric_parameters(self) -> dict[str, Any]:
        return {"delta": self._width}

    @property
    def estimated_parameter(self) -> str | None:
        return "delta" if self.delta is None else None

    def with_estimate(self, value: float | Floats) -> Loss:
        return Huber(value)

    def estimate(self, y: Floats, z: Floats, weights: Floats) -> float:
        """1.345 robust standard deviations of the residuals."""
        return 1.345 / 0.6745 * weighted_median(np.abs(z - y), weights)


class LogCosh(ResidualLoss):
    name = "log_cosh"
    description = "a robust (log-cosh) regression"
    metric = "log_cosh"
    robust = True
    fixed_bend = True

    _width = 1.0

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        error = (z - y) / self._width
        size = np.abs(error)
        # Beyond 20 the loss is a straight line to the last digit; below, this form keeps tiny errors exact.
        curved = np.minimum(size, 20)
        return self._width * (np.log1p(2 * np.sinh(curved / 2) ** 2) + (size - curved)), np.tanh(error)

    def curvature(self, y: Floats, z: Floats) -> Floats:
        return (1 - np.tanh((z - y) / self._width) ** 2) / self._width

    def curvature_near(self, y: Floats, z: Floats, radius: Floats) -> Floats:
        spread = _spread_kink((z - y) / self._width, 1.0, radius / self._width) / self._width
        return np.maximum(self.curvature(y, z), spread)

    def widened(self, width: float) -> "LogCosh":
        wider = LogCosh()
        wider._width = width
        return wider


def _spread_kink(error: Floats, slope: float | Floats, radius: Floats) -> Floats:
    """A robust loss curves only near 0. This spreads that curvature over the rows within about `radius` of it."""
    return 0.5 * slope * radius / (error**2 + radius**2 + slope**2)
