"""What a solver may ask of a loss. Scores z have the shape (..., outputs, n) and targets y the shape (n,)."""

from abc import ABC, abstractmethod

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.links import Link

# Stands in for a share or a mean of 0, whose logarithm would be infinite.
NEGLIGIBLE = 1e-17


class Loss(ABC):
    name: str
    link: Link
    outputs: int = 1
    smooth: bool = True
    robust: bool = False
    """Whether it is smooth but straight in its tails, so that its curvature at one point says little about the next."""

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

    def response(self, y: Floats) -> Floats:
        """(outputs, n): what the predictions estimate."""
        return y[None]

    def guess_intercept(self, mean: Floats) -> Floats:
        """The best constant score, or one near it, from the mean response (..., outputs)."""
        if self.link == "identity":
            return mean
        log_mean = np.log(np.where(mean > 0, mean, NEGLIGIBLE))
        return log_mean - np.log(np.maximum(1 - mean, NEGLIGIBLE)) if self.link == "logit" else log_mean

    def select(self, folds: Ints) -> "Loss":
        """The loss for these folds, where it has a parameter for each."""
        return self

    @property
    def classifies(self) -> bool:
        return self.link not in ("identity", "log")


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
