"""The elastic net, of which ridge, the lasso and no penalty are cases: sum(l1 |b|) + sum(l2 b²) / 2."""

from dataclasses import dataclass

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.kernels import subroutine


@dataclass(frozen=True)
class Penalty:
    """Weights that broadcast against coefficients (..., outputs, columns)."""

    l1: Floats
    l2: Floats

    def at(self, lambda_: Floats) -> "Penalty":
        """Times a pair (l1, l2)."""
        return Penalty(lambda_[0] * self.l1, lambda_[1] * self.l2)

    def along(self, lambdas: Floats) -> "Penalty":
        """One fold's penalty at each of (L, 2) lambdas, with weights (L, 1, P)."""
        return self.at(lambdas.T[..., None, None])

    def select(self, folds: Ints | Bools | int) -> "Penalty":
        return Penalty(self.l1[folds], self.l2[folds])

    def value(self, b: Floats) -> Floats:
        return (self.l1 * np.abs(b) + self.l2 * b**2 / 2).sum(axis=(-2, -1))

    def change(self, b: Floats, new: Floats) -> Floats:
        """value(new) - value(b), accurate however small the move."""
        return (self.l1 * (np.abs(new) - np.abs(b)) + self.l2 * (new - b) * (new + b) / 2).sum(axis=(-2, -1))

    def subgradient(self, b: Floats, gradient: Floats) -> Floats:
        """The smallest of loss plus penalty, from the loss's gradient. It is 0 exactly at an optimum."""
        return np.where(b == 0, soft_threshold(gradient, self.l1), gradient + self.l2 * b + self.l1 * np.sign(b))

    def proximal_step(self, b: Floats, rate: float | Floats) -> Floats:
        """What minimises the penalty plus its squared distance from b over twice the rate."""
        return soft_threshold(b, rate * self.l1) / (1 + rate * self.l2)


@subroutine(reordered=False)
def soft_threshold(values: Floats, by: Floats) -> Floats:
    """Moves values towards 0, and no further. Kernels call it on single numbers."""
    return np.maximum(values - by, 0.0) + np.minimum(values + by, 0.0)
