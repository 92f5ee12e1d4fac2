"""The rows of a fit, and what the loss says of them at some scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.compute.additive.grids import Placement
from app.compute.additive.groups import Groups
from app.compute.arrays import Floats, Ints
from app.compute.losses import Loss
from app.compute.quantiles import weighted_median

_USUAL_SHARE = 0.9
"""Of the rows: the lightest, against which a heavy one is judged."""
_LEAST_FOR_RESIDUALS = 0.2


@dataclass(frozen=True)
class AdditiveRows:
    x: Floats
    """(inputs, n): a number, or a level's index. NaN is missing."""
    y: Floats
    weights: Floats
    """Above 0."""
    cases: Floats
    """How many independent cases each row stands for: 1, except under frequency weights."""
    offset: Floats
    """(1 or outputs, n)."""
    groups: Groups | None = None
    """Those that the spec declares."""

    @classmethod
    def joined(cls, parts: Sequence["AdditiveRows"]) -> "AdditiveRows":
        x, y, weights, cases, offset = (
            np.concatenate([getattr(part, name) for part in parts], axis=-1)
            for name in ("x", "y", "weights", "cases", "offset")
        )
        return cls(x, y, weights, cases, offset)

    def in_groups(self, codes: Ints | None, labelled: Sequence[bool]) -> "AdditiveRows":
        """One group is no grouping, and nor is a group for each row."""
        if codes is None or not 1 < len(np.unique(codes)) < len(codes):
            return self
        return replace(self, groups=Groups(codes, self.x, labelled))

    def with_weights_capped(self) -> "AdditiveRows":
        """At half the usual rows' total. A heavier case would alone set the inputs' scales and the noise."""
        of_a_case = self.weights / self.cases
        usual = of_a_case <= np.quantile(of_a_case, _USUAL_SHARE, method="lower")
        cap = max(self.weights[usual].sum() / 2, of_a_case[usual].max())
        return self if of_a_case.max() <= cap else replace(self, weights=np.minimum(of_a_case, cap) * self.cases)

    def take(self, rows: Ints) -> "AdditiveRows":
        x, offset = self.x.take(rows, axis=1), self.offset.take(rows, axis=1)
        taken = AdditiveRows(x, self.y[rows], self.weights[rows], self.cases[rows], offset)
        return taken if self.groups is None else taken.in_groups(self.groups.of_row[rows], self.groups.labelled)

    @cached_property
    def placement(self) -> Placement:
        return Placement(self.x)


@dataclass(frozen=True)
class Derivatives:
    """Of each row's weighted loss in its scores: (outputs, n)."""

    gradient: Floats
    curvature: Floats
    noise: Floats
    """An estimate of the gradient's variance, from that row alone."""

    @classmethod
    def at(cls, rows: AdditiveRows, loss: Loss, z: Floats) -> "Derivatives":
        gradient = rows.weights * loss.gradient(rows.y, z)
        if loss.robust:
            # Its curvature in one row is all or nothing, and says little once the fit has moved. The mean does.
            radius = np.array(weighted_median(np.abs(z[0] - rows.y), rows.weights) / 3 or 1)
            information = np.full_like(z, np.average(loss.curvature_near(rows.y, z, radius)[0], weights=rows.weights))
        else:
            information = np.maximum(loss.information(rows.y, z), 0)
        information += 1e-12 * (information.mean() or 1)
        return cls(gradient, rows.weights * information, gradient**2 / rows.cases)


def left_for_residuals(edf: float, df: float) -> float:
    """The share of `df` degrees of freedom that a fit leaves. It is floored, since variances are divided by it."""
    return max(1 - edf / df, _LEAST_FOR_RESIDUALS)


def measure(rows: AdditiveRows, stated: Loss, z: Floats, edf: float) -> tuple[Loss, Derivatives, float]:
    """The loss with any open parameter estimated, its derivatives, and the dispersion, which is never 0.

    The dispersion is the gradient's variance over the curvature. It sets how far the rows outweigh a prior.
    """
    loss = stated
    if stated.estimated_parameter:
        loss = stated.with_estimate(stated.estimate(rows.y, z[0], rows.weights) or float(rows.y.std()) or 1)
    derivatives = Derivatives.at(rows, loss, z)
    curvature = derivatives.curvature
    if loss.classifies and loss.has_likelihood:
        # The likelihood fixes it at 1, but for the scale of the weights.
        dispersion = (curvature * rows.weights / rows.cases).sum() / curvature.sum()
    else:
        # Pearson's estimate.
        left = left_for_residuals(edf, rows.cases.sum() * loss.outputs)
        dispersion = derivatives.noise.sum() / curvature.sum() / left
    # What an exact fit leaves is rounding, and no descent can do better than that.
    rounding = 1e-20 * (curvature * (z.var() + 1e-8 * z**2)).mean()
    return loss, derivatives, float(max(dispersion, rounding)) or 1
