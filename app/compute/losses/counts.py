"""Losses for counts that vary more than Poisson's, and for counts out of a number of trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaln, digamma, xlog1py, xlogy

from app.compute.arrays import Bools, Floats, Ints
from app.compute.links import sigmoid, sigmoid_slope
from app.compute.losses.base import Loss, TargetDomain, deviance_parameters
from app.compute.losses.log_link import NEVER_NEGATIVE

_LEAST_THETA = 1e-8
_MOST_THETA = 1e5
"""Times the mean count. The variance is then Poisson's to five digits."""


@dataclass
class NegativeBinomial(Loss):
    """Half the unit deviance of a count whose variance is mean + mean² / theta."""

    name = "negative_binomial"
    description = "a negative binomial regression"
    task = "regression"
    link = "log"
    domain = NEVER_NEGATIVE
    metric = "deviance"
    has_likelihood = True
    dispersion = "fixed"
    separation = "zeros"

    theta: float | Floats | None = None
    """None asks the solver to estimate it, and reads as 1 until then. An array is (folds, 1, 1)."""

    @property
    def _size(self) -> float | Floats:
        return 1.0 if self.theta is None else self.theta

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        theta = self._size
        # Written in log(mean / y), which does not cancel near a perfect fit.
        positive = y > 0
        log_ratio = z - np.log(np.where(positive, y, 1))
        ratio = np.exp(log_ratio)
        excess = np.where(positive, y * np.expm1(log_ratio), ratio)
        mean = ratio * np.where(positive, y, 1)
        # Half the deviance is  theta log((mean + theta) / (y + theta)) + y log((mean + theta) / (ratio (y + theta))).
        # Neither term is much larger than their sum, however far a count exceeds theta.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            of_count = y * _log_of_ratio(mean + theta, ratio * (y + theta), -theta * np.expm1(log_ratio))
        value = theta * _log_of_ratio(mean + theta, y + theta, excess) + np.where(positive, of_count, 0)
        return value, theta * excess / (mean + theta)

    def curvature(self, y: Floats, z: Floats) -> Floats:
        return (y + self._size) * sigmoid_slope(z - np.log(self._size))

    def information(self, y: Floats, z: Floats) -> Floats:
        return self._size * sigmoid(z - np.log(self._size))

    def saturated_log_likelihood(self, y: Floats, weights: Floats, dispersion: float | Floats) -> float:
        theta = self._size
        ways = -betaln(y + 1, theta) - np.log(y + theta)
        return float(weights @ (ways + xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)))

    def select(self, folds: Ints) -> Loss:
        return NegativeBinomial(self.theta[folds]) if isinstance(self.theta, np.ndarray) else self

    def metric_parameters(self) -> dict[str, Any]:
        return deviance_parameters(1.0, self._size)

    @property
    def estimated_parameter(self) -> str | None:
        return "theta" if self.theta is None else None

    def with_estimate(self, value: float | Floats) -> Loss:
        return NegativeBinomial(value)

    def estimate(self, y: Floats, z: Floats, weights: Floats) -> float:
        """By maximum likelihood, at these means."""
        # It is slow to load, and only a job's process needs it.
        from scipy.optimize import brentq

        mean = np.exp(np.minimum(z, 300))
        counts, places = np.unique(y, return_inverse=True)
        count_weights = np.bincount(places, weights)

        def slope(log_theta: float) -> float:
            theta = np.exp(log_theta)
            of_means = _log_of_ratio(y + theta, mean + theta, y - mean) - (y - mean) / (mean + theta)
            of_counts = _digamma_less_log(counts + theta) - _digamma_less_log(np.array([theta]))
            # The factor keeps it near a straight line, which the root finder is quickest on.
            return float((weights @ of_means + count_weights @ of_counts) * theta * (1 + theta))

        ends = np.log([_LEAST_THETA, _MOST_THETA * max(float(np.average(y, weights=weights)), 1)])
        if slope(ends[1]) >= 0:
            return float(np.exp(ends[1]))
        return float(np.exp(brentq(slope, *ends, xtol=1e-11))) if slope(ends[0]) > 0 else _LEAST_THETA


def _is_no_share(y: Floats) -> Bools:
    return (y < 0) | (y > 1)


class Binomial(Loss):
    """Half the unit deviance of a share of trials."""

    name = "binomial"
    description = "a binomial regression"
    task = "regression"
    link = "logit"
    domain = TargetDomain("a share from 0 to 1", _is_no_share, needs_positive=True)
    metric = "deviance"
    has_likelihood = True
    dispersion = "fixed"
    separation = "zeros_and_ones"
    odds_ratios = True
    weights_are_trials = True

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        # By symmetry, a share above a half is worked out as its complement, which keeps its digits.
        sign = np.where(y > 0.5, -1.0, 1.0)
        share = np.minimum(y, 1 - y)
        score = sign * z
        inner = np.where(share > 0, share, 0.5)
        log_ratio = score - np.log(inner / (1 - inner))
        # Beyond 300 the loss is a straight line to the last digit.
        curved = np.minimum(log_ratio, 300)
        log_total = np.log1p(np.where(share > 0, share * np.expm1(curved), np.exp(curved))) + (log_ratio - curved)
        return log_total - share * log_ratio, sign * (sigmoid(score) - share)

    def curvature(self, y: Floats, z: Floats) -> Floats:
        return sigmoid_slope(z)

    def saturated_log_likelihood(self, y: Floats, weights: Floats, dispersion: float | Floats) -> float:
        successes, failures = weights * y, weights * (1 - y)
        ways = -betaln(successes + 1, failures + 1) - np.log1p(weights)
        return float((ways + xlogy(successes, y) + xlog1py(failures, -y)).sum())

    def metric_parameters(self) -> dict[str, Any]:
        return deviance_parameters(1.0, binomial=True)


def _log_of_ratio(top: Floats, bottom: Floats, difference: Floats) -> Floats:
    """Exact both near 1 and near 0, given top - bottom."""
    return np.sign(difference) * np.log1p(np.abs(difference) / np.minimum(top, bottom))


def _digamma_less_log(x: Floats) -> Floats:
    """The two cancel for large x, where the asymptotic series is exact."""
    series = -1 / (2 * x) - 1 / (12 * x**2) + 1 / (120 * x**4) - 1 / (252 * x**6)
    return np.where(x > 100, series, digamma(x) - np.log(x))
