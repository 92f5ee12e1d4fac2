"""Losses for a target that is a class index."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.compute.arrays import Floats
from app.compute.links import Link, sigmoid_slope, softmax
from app.compute.losses.base import ANY_NUMBER, Loss, PiecewiseLinear


class ClassLoss(Loss):
    task = "classification"
    link: Link = "logit"
    domain = ANY_NUMBER
    dispersion = "fixed"
    separation = "classes"


class MarginLoss(ClassLoss):
    """A loss for two classes whose scores rank the rows, but are not log-odds."""

    has_likelihood = False
    needs_calibration = True
    default_multiclass = "one_vs_rest"


class Logistic(ClassLoss):
    name = "logistic"
    description = "a logistic regression"
    metric = "log_loss"
    has_likelihood = True
    odds_ratios = True

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        # The hottest loop of a logistic fit, hence the work in place.
        sign = 1 - 2 * y
        log_odds = z * sign  # Of the wrong class. Beyond 40 they equal the loss to the last digit.
        odds = np.minimum(log_odds, 40)
        np.exp(odds, out=odds)
        value = np.log1p(odds)
        np.maximum(value, log_odds, out=value)
        odds /= np.add(odds, 1, out=log_odds)
        odds *= sign
        return value, odds

    def curvature(self, y: Floats, z: Floats) -> Floats:
        return sigmoid_slope(z)

    def multinomial(self, n_classes: int) -> Loss:
        return Multinomial(n_classes)


@dataclass
class Focal(MarginLoss):
    """Not convex: the curvature is negative for rows that are badly wrong."""

    name = "focal"
    description = "a linear classifier with the focal loss"
    metric = "focal"

    gamma: float = 2.0

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        right, wrong, log_loss = self._terms(y, z)
        focus = wrong**self.gamma
        return focus * log_loss, (1 - 2 * y) * focus * (self.gamma * right * log_loss + wrong)

    def curvature(self, y: Floats, z: Floats) -> Floats:
        right, wrong, log_loss = self._terms(y, z)
        factor = self.gamma * log_loss * (self.gamma * right - wrong) + (2 * self.gamma + 1) * wrong
        return wrong**self.gamma * right * factor

    def metric_parameters(self) -> dict[str, Any]:
        return {"gamma": self.gamma}

    @staticmethod
    def _terms(y: Floats, z: Floats) -> tuple[Floats, Floats, Floats]:
        """The probabilities of the right class and of the wrong one, and the log loss."""
        margin = (2 * y - 1) * z
        odds = np.exp(-np.abs(margin))  # Of the less likely class.
        likelier = 1 / (1 + odds)
        other = odds * likelier
        is_right = margin > 0
        log_loss = np.log1p(odds) - np.minimum(margin, 0)
        return np.where(is_right, likelier, other), np.where(is_right, other, likelier), log_loss


class Exponential(MarginLoss):
    name = "exponential"
    description = "a linear classifier with the exponential loss"
    metric = "exponential"

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        value = self.curvature(y, z)
        return value, (1 - 2 * y) * value

    def curvature(self, y: Floats, z: Floats) -> Floats:
        return np.exp((1 - 2 * y) * z)

    def guess_intercept(self, mean: Floats) -> Floats:
        return super().guess_intercept(mean) / 2


class Hinge(MarginLoss, PiecewiseLinear):
    name = "hinge"
    description = "a linear support vector machine"
    metric = "hinge"
    has_std_errors = False

    def pieces(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        return 2.0 * y - 1, y - 1.0, y.astype(float)


@dataclass
class Multinomial(Logistic):
    """The Hessian in one row's scores is diag(p) - pp'; `curvature` is its diagonal."""

    link = "softmax"
    outputs: int

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        shifted = z - z.max(axis=-2, keepdims=True)
        shares = np.exp(shifted)
        total = shares.sum(axis=-2, keepdims=True)
        truth = self.response(y)
        shares /= total
        shares -= truth
        return np.log(total) - (shifted * truth).sum(axis=-2, keepdims=True), shares

    def curvature(self, y: Floats, z: Floats) -> Floats:
        shares = softmax(z)
        return shares * (1 - shares)

    def independent_fits(self, coefficients: Floats) -> list[tuple[Loss, int | None, Floats]]:
        return [(self, None, coefficients[1:] - coefficients[0])]


class OneVsRest(ClassLoss):
    """The sum of one two-class loss for each class. Solvers fit the classes one by one."""

    link = "one_vs_rest"

    def __init__(self, binary: Loss, outputs: int) -> None:
        self.binary = binary
        self.outputs = outputs
        self.name = binary.name
        self.description = binary.description
        self.metric = binary.metric
        self.has_likelihood = binary.has_likelihood
        self.smooth = binary.smooth
        self.has_std_errors = binary.has_std_errors
        self.odds_ratios = binary.odds_ratios
        self.needs_calibration = binary.needs_calibration

    def metric_parameters(self) -> dict[str, Any]:
        return self.binary.metric_parameters()

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        return self.binary.evaluate(self.response(y), z)

    def curvature(self, y: Floats, z: Floats) -> Floats:
        return self.binary.curvature(self.response(y), z)

    def independent_fits(self, coefficients: Floats) -> list[tuple[Loss, int | None, Floats]]:
        return [(self.binary, positive, row[None]) for positive, row in enumerate(coefficients)]
