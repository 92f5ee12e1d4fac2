"""Rows ordered by score. One sort gives the ROC and precision-recall curves, DeLong's variance and every threshold."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.compute.arrays import Bools, Floats, Ints

NORMAL_95 = 1.959963984540054


@dataclass(frozen=True)
class Ranking:
    """Rows grouped by distinct score, the highest first."""

    scores: Floats
    positives: Floats
    """The weight of each group's positive rows."""
    negatives: Floats
    order: Ints
    """The rows, from the highest score down."""
    starts: Ints
    """Where each group starts in `order`."""

    @cached_property
    def tp(self) -> Floats:
        """The positive weight at or above each score."""
        return np.cumsum(self.positives)

    @cached_property
    def fp(self) -> Floats:
        return np.cumsum(self.negatives)

    @property
    def has_both_classes(self) -> bool:
        return bool(self.tp[-1] > 0 and self.fp[-1] > 0)

    @cached_property
    def auc(self) -> float:
        """The chance that a positive row outscores a negative one, a tie counting half."""
        if not self.has_both_classes:
            return math.nan
        return min(float(self.negatives @ self._positives_above / self.fp[-1]), 1.0)

    @property
    def average_precision(self) -> float:
        if not self.tp[-1] > 0:
            return math.nan
        return min(float(self.positives @ (self.tp / (self.tp + self.fp)) / self.tp[-1]), 1.0)

    @cached_property
    def _positives_above(self) -> Floats:
        return (self.tp - self.positives / 2) / self.tp[-1]

    def influence(self, positive: Bools, weights: Floats | None, frequency: bool) -> Floats:
        """Each row's term in DeLong's variance of the AUC, which is the sum of their squares.

        Being linear, the terms of several AUCs on the same rows may be subtracted or averaged first.
        """
        if not self.has_both_classes:
            return np.full(len(positive), np.nan)
        above_for_negative = self._positives_above
        below_for_positive = 1 - (self.fp - self.negatives / 2) / self.fp[-1]
        if weights is None:
            spread, masses = np.float64(1), (self.tp[-1], self.fp[-1])
        else:
            spread = np.sqrt(weights) if frequency else weights
            masses = np.square(spread) @ positive, np.square(spread) @ ~positive
        of_positive = (below_for_positive - self.auc) * _standard_error_scale(self.tp[-1], masses[0])
        of_negative = (above_for_negative - self.auc) * _standard_error_scale(self.fp[-1], masses[1])
        if len(self.starts) < len(self.order):
            sizes = np.diff(self.starts, append=len(self.order))
            of_positive, of_negative = np.repeat(of_positive, sizes), np.repeat(of_negative, sizes)
        terms = np.empty(len(positive))
        terms[self.order] = np.where(positive[self.order], of_positive, of_negative)
        return terms * spread


def rank(score: Floats, positive: Bools, weights: Floats | None) -> Ranking:
    """There must be a row at least, and no weight of zero."""
    order = np.argsort(score)[::-1]
    ordered = score[order]
    starts = np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1])))
    weight = 1.0 if weights is None else weights[order]
    positives = positive[order] * weight
    negatives = weight - positives
    if len(starts) < len(order):
        ordered = ordered[starts]
        positives, negatives = np.add.reduceat(positives, starts), np.add.reduceat(negatives, starts)
    return Ranking(ordered, positives, negatives, order, starts)


def auc_interval(auc: float, influence: Floats) -> list[float] | None:
    """The 95% interval, which needs two rows of each class."""
    margin = NORMAL_95 * math.sqrt(influence @ influence)
    return [max(auc - margin, 0.0), min(auc + margin, 1.0)] if math.isfinite(margin) else None


def _standard_error_scale(total: float, mass: float) -> float:
    """1 / sqrt(n (n - 1)) for n rows of unit weight."""
    room = total * total - mass
    return 1 / math.sqrt(room) if room > 1e-12 * mass else math.nan
