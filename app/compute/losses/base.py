"""All that the package may ask of a loss. Scores z have the shape (..., outputs, n) and targets y the shape (n,)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.links import Link
from app.errors import Invalid

Multiclass = Literal["multinomial", "one_vs_rest"]

# Stands in for a share or a mean of 0, whose logarithm would be infinite.
NEGLIGIBLE = 1e-17


@dataclass(frozen=True)
class TargetDomain:
    """The targets that a loss accepts."""

    rule: str
    """Completes "The loss needs the target to be"."""
    excludes: Callable[[Floats], Bools]
    needs_positive: bool = False
    """Whether some row must be above 0."""


ANY_NUMBER = TargetDomain("a number", np.isnan)


def deviance_parameters(power: float, theta: float | Floats = np.inf, *, binomial: bool = False) -> dict[str, Any]:
    """All of them, so that two losses agree on these only if they have the same deviance."""
    return {"deviance_power": power, "theta": theta, "binomial": binomial}


class Loss(ABC):
    """A subclass must state each attribute that has no value here.

    One with parameters is a dataclass, whose fields are named as in the spec's `model`.
    """

    name: str
    description: str
    """Completes "This is", in a report."""
    task: Literal["regression", "classification"]
    link: Link
    domain: TargetDomain
    metric: str
    """The metric to tune on by default."""
    has_likelihood: bool
    """Whether it is half a deviance. Other losses have sandwich standard errors, and no AIC."""
    dispersion: Literal["fixed", "estimated"]
    """Coefficients get z tests where it is fixed, and t tests where it is estimated."""
    separation: Literal["classes", "zeros", "zeros_and_ones"] | None
    """What the columns may pick out perfectly, so that coefficients grow without end."""

    outputs: int = 1
    smooth: bool = True
    fixed_bend: bool = False
    """Whether it curves over a width of 1 whatever the target's scale. It then gives `widened`."""
    robust: bool = False
    """Whether it is smooth but straight in its tails, so that its curvature at one point says little about the next."""
    least_squares: bool = False
    """Whether fits, leave-one-out errors and prediction intervals have closed forms."""
    has_std_errors: bool = True
    estimates_quantile: bool = False
    """Whether it predicts a quantile, which a transform carries over exactly, rather than something like a mean."""
    odds_ratios: bool = False
    weights_are_trials: bool = False
    """Whether a weight is part of the likelihood, and so is never rescaled."""
    needs_calibration: bool = False
    """Whether its scores need a fitted sigmoid to become log-odds."""
    default_multiclass: Multiclass = "multinomial"

    @abstractmethod
    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        """New arrays: terms that add up along the output axis to each row's loss, and the derivative in z."""

    @abstractmethod
    def curvature(self, y: Floats, z: Floats) -> Floats:
        """The second derivative in each score."""

    def value(self, y: Floats, z: Floats) -> Floats:
        """Each row's loss, (..., n)."""
        return self.evaluate(y, z)[0].sum(axis=-2)

    def gradient(self, y: Floats, z: Floats) -> Floats:
        return self.evaluate(y, z)[1]

    def curvature_near(self, y: Floats, z: Floats, radius: Floats) -> Floats:
        """The curvature for Newton's method to use when scores may move by `radius`. Never negative."""
        return np.maximum(self.curvature(y, z), 0)

    def information(self, y: Floats, z: Floats) -> Floats:
        """The curvature that standard errors use: its expectation over y, where that is known."""
        return self.curvature(y, z)

    def saturated_log_likelihood(self, y: Floats, weights: Floats, dispersion: float | Floats) -> float:
        """Of a model that predicts every row exactly. A regression with a likelihood must give it."""
        raise NotImplementedError

    def response(self, y: Floats) -> Floats:
        """(outputs, n): what the predictions estimate."""
        if self.outputs == 1:
            return y[None]
        return (y == np.arange(self.outputs)[:, None]).astype(float)

    def independent_fits(self, coefficients: Floats) -> list[tuple["Loss", int | None, Floats]]:
        """The fits that make up a model: each one's loss, the class that it sees as 1, and its free coefficients."""
        return [(self, None, coefficients)]

    def guess_intercept(self, mean: Floats) -> Floats:
        """The best constant score, or one near it, from the mean response (..., outputs)."""
        if self.link == "identity":
            return mean
        log_mean = np.log(np.where(mean > 0, mean, NEGLIGIBLE))
        return log_mean - np.log(np.maximum(1 - mean, NEGLIGIBLE)) if self.link == "logit" else log_mean

    def widened(self, width: float) -> "Loss":
        """With the same slopes in its tails."""
        raise NotImplementedError

    def select(self, folds: Ints) -> "Loss":
        """The loss for these folds, where it has a parameter for each."""
        return self

    def multinomial(self, n_classes: int) -> "Loss":
        raise Invalid(
            "unsupported_combination",
            f"The {self.name} loss has no multinomial form, and the target has {n_classes} classes. "
            "Set model.multiclass to 'one_vs_rest', or use the logistic loss.",
            field="model.multiclass",
        )

    def metric_parameters(self) -> dict[str, Any]:
        """The fields of `MetricOptions` at which `metric` measures this loss."""
        return {}

    def estimand(self, target: str) -> str:
        """What a regression predicts, in words."""
        return target

    @property
    def estimated_parameter(self) -> str | None:
        """The name of a parameter that was not given, and that each fit estimates for itself."""
        return None

    def with_estimate(self, value: float | Floats) -> "Loss":
        """The loss with a value for its `estimated_parameter`."""
        raise NotImplementedError

    def estimate(self, y: Floats, z: Floats, weights: Floats) -> float:
        """The value of its `estimated_parameter` that suits these scores. All three are (n,), the weights above 0."""
        raise NotImplementedError

    @property
    def classifies(self) -> bool:
        return self.task == "classification"


class PiecewiseLinear(Loss):
    """A loss with one kink: the largest u * (kink - z) for u between two slopes."""

    smooth = False

    @abstractmethod
    def pieces(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's kink, lower slope and upper slope."""

    def evaluate(self, y: Floats, z: Floats) -> tuple[Floats, Floats]:
        kink, lower, upper = self.pieces(y)
        residual = kink - z
        slope = np.where(residual > 0, upper, np.where(residual < 0, lower, 0.0))
        return slope * residual, -slope

    def curvature(self, y: Floats, z: Floats) -> Floats:
        return np.zeros_like(z)
