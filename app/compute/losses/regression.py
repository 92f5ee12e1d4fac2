"""Losses for a numeric target."""

from dataclasses import dataclass, replace

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.losses.base import Loss, PiecewiseLinear


class Squared(Loss):
    name = "squared"
    link = "identity"

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        error = z - y
        return error**2 / 2, error

    def curvature(self, y: Floats, z: Floats) -> Floats:
        return np.ones_like(z)


class Absolute(PiecewiseLinear):
    name = "absolute"
    link = "identity"

    def pieces(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        return y, np.full(len(y), -1.0), np.ones(len(y))


@dataclass
class Quantile(PiecewiseLinear):
    name = "quantile"
    link = "identity"
    quantile: float

    def pieces(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        return y, np.full(len(y), self.quantile - 1), np.full(len(y), self.quantile)


@dataclass
class Huber(Loss):
    name = "huber"
    link = "identity"
    robust = True
    delta: float | Floats | None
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
        return replace(self, delta=self.delta[folds]) if isinstance(self.delta, np.ndarray) else self


class LogCosh(Loss):
    name = "log_cosh"
    link = "identity"
    robust = True

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        error = z - y
        size = np.abs(error)
        # Beyond 20 the loss is a straight line to the last digit; below, this form keeps tiny errors exact.
        curved = np.minimum(size, 20)
        return np.log1p(2 * np.sinh(curved / 2) ** 2) + (size - curved), np.tanh(error)

    def curvature(self, y: Floats, z: Floats) -> Floats:
        return 1 - np.tanh(z - y) ** 2

    def curvature_near(self, y: Floats, z: Floats, radius: Floats) -> Floats:
        return np.maximum(self.curvature(y, z), _spread_kink(z - y, 1.0, radius))


@dataclass
class Tweedie(Loss):
    """Half the unit deviance under a log link. Power 1 is Poisson and power 2 is gamma."""

    name = "tweedie"
    link = "log"
    power: float

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        fitted, observed = self._terms(y, z)
        # Written in log(mean / y), which cancels neither near a perfect fit nor near the two limiting powers.
        excess = z - np.log(np.where(y > 0, y, 1))
        value = y ** (2 - self.power) * (_growth(excess, 2 - self.power) - _growth(excess, 1 - self.power))
        if self.power < 2:
            value = np.where(y > 0, value, fitted / (2 - self.power))
        return value, fitted - observed

    def curvature(self, y: Floats, z: Floats) -> Floats:
        fitted, observed = self._terms(y, z)
        return (2 - self.power) * fitted + (self.power - 1) * observed

    def _terms(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        return np.exp((2 - self.power) * z), y * np.exp(np.minimum((1 - self.power) * z, 700))


@dataclass
class Poisson(Tweedie):
    name = "poisson"
    power: float = 1.0


@dataclass
class Gamma(Tweedie):
    name = "gamma"
    power: float = 2.0


def _growth(x: Floats, rate: float) -> Floats:
    return np.expm1(rate * x) / rate if rate else x


def _spread_kink(error: Floats, slope: float | Floats, radius: Floats) -> Floats:
    """From afar a robust loss is a kink between straight lines. This lends its bend to the rows that may reach it."""
    return 0.5 * slope * radius / (error**2 + radius**2 + slope**2)
