"""Losses for counts and amounts, whose mean is exp(z)."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln, log_wright_bessel, xlogy

from app.compute.arrays import Floats
from app.compute.losses.base import Loss, TargetDomain, deviance_parameters

# Not lambdas, since a loss is pickled for the workers.
NEVER_NEGATIVE = TargetDomain("never negative", partial(np.greater, 0), needs_positive=True)
POSITIVE = TargetDomain("above 0", partial(np.greater_equal, 0), needs_positive=True)


class PowerVariance(Loss):
    """Half the unit deviance of a target whose variance is proportional to its mean to some `power`."""

    task = "regression"
    link = "log"
    metric = "deviance"
    has_likelihood = True
    power: float

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        fitted, observed = self._terms(y, z)
        # Written in log(mean / y), which cancels neither near a perfect fit nor near the two limiting powers.
        log_ratio = z - np.log(np.where(y > 0, y, 1))
        value = y ** (2 - self.power) * (_box_cox(log_ratio, 2 - self.power) - _box_cox(log_ratio, 1 - self.power))
        if self.power < 2:
            value = np.where(y > 0, value, fitted / (2 - self.power))
        return value, fitted - observed

    def curvature(self, y: Floats, z: Floats) -> Floats:
        fitted, observed = self._terms(y, z)
        return (2 - self.power) * fitted + (self.power - 1) * observed

    def information(self, y: Floats, z: Floats) -> Floats:
        return np.exp((2 - self.power) * z)

    def saturated_log_likelihood(self, y: Floats, weights: Floats, dispersion: float | Floats) -> float:
        return float(weights @ _log_density(y, self.power, dispersion))

    def metric_parameters(self) -> dict[str, Any]:
        return deviance_parameters(self.power)

    def _terms(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        return np.exp((2 - self.power) * z), y * np.exp(np.minimum((1 - self.power) * z, 700))


class Poisson(PowerVariance):
    name = "poisson"
    description = "a Poisson regression"
    domain = NEVER_NEGATIVE
    dispersion = "fixed"
    separation = "zeros"
    power = 1.0


class Gamma(PowerVariance):
    name = "gamma"
    description = "a gamma regression"
    domain = POSITIVE
    dispersion = "estimated"
    separation = None
    power = 2.0


@dataclass
class Tweedie(PowerVariance):
    name = "tweedie"
    description = "a Tweedie regression"
    dispersion = "estimated"

    power: float = 1.5

    def __post_init__(self) -> None:
        like = Gamma if self.power == 2 else Poisson
        self.domain = like.domain
        self.separation = like.separation

    def saturated_log_likelihood(self, y: Floats, weights: Floats, dispersion: float | Floats) -> float:
        # At power 1 it is the quasi-Poisson, which has no density.
        return np.nan if self.power == 1 else super().saturated_log_likelihood(y, weights, dispersion)


def _box_cox(log_x: Floats, power: float) -> Floats:
    return np.expm1(power * log_x) / power if power else log_x


def _log_density(y: Floats, power: float, dispersion: float | Floats) -> Floats:
    """At y, of the Tweedie distribution whose mean is y."""
    if power == 1:
        return xlogy(y, y) - y - gammaln(y + 1)
    if power == 2:
        shape = 1 / dispersion
        return shape * (np.log(shape) - 1) - gammaln(shape) - np.log(y)
    # A Poisson number of gamma terms: `count` of them on average, each of this shape.
    positive = y[y > 0]
    shape = (2 - power) / (power - 1)
    count = positive ** (2 - power) / (np.broadcast_to(dispersion, y.shape)[y > 0] * (2 - power))
    series = log_wright_bessel(shape, 0, count * (count * shape) ** shape) - count * (1 + shape)
    density = np.zeros(len(y))
    density[y > 0] = series - np.log(positive)
    return density
