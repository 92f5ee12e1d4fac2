"""Rows ordered by score. One sort gives the ROC and precision-recall curves, DeLong's variance and every threshold.

The ordered rows are swept a stretch at a time, so ranking takes ten bytes a row, and eight more with weights.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.compute.arrays import Bools, Floats, Ints
from app.compute.metrics.scores import Scores, chunks

NORMAL_95 = 1.959963984540054
MANY_OF_A_CLASS = 30
"""With fewer rows of a class, an AUC is far from normal and its variance is poorly known."""


class Points(NamedTuple):
    """Points of the ROC curve: the `taken` highest-scoring rows hold a positive weight `tp` and a negative one `fp`."""

    taken: Ints
    tp: Floats
    fp: Floats

    def at(self, index: Ints | slice) -> "Points":
        return Points(self.taken[index], self.tp[index], self.fp[index])


ORIGIN = Points(np.zeros(1, np.intp), np.zeros(1), np.zeros(1))


def join(parts: Iterable[Points]) -> Points:
    return Points(*map(np.concatenate, zip(*parts, strict=True)))


class Summary(NamedTuple):
    """What is undefined is NaN."""

    positives: float
    """Their total weight."""
    negatives: float
    auc: float
    """The chance that a positive row outscores a negative one, a tie counting half."""
    average_precision: float


@dataclass(frozen=True)
class Ranking:
    order: Ints
    """The rows, from the highest score down. The other arrays are in this order."""
    positive: Bools
    last: Bools
    """Whether a row is the last with its score."""
    weights: Floats | None

    def sweep(self) -> Iterator[Points]:
        """A point per distinct score, in stretches. Each starts with the point before it, the first with the origin."""
        previous = ORIGIN
        tp_so_far = fp_so_far = 0.0
        for rows in chunks(len(self.order)):
            positive = self.positive[rows]
            taken = np.arange(rows.start + 1, rows.start + 1 + len(positive))
            if self.weights is None:
                tp = tp_so_far + np.cumsum(positive)
                fp = taken - tp
            else:
                positives = self.weights[rows] * positive
                tp = tp_so_far + np.cumsum(positives)
                fp = fp_so_far + np.cumsum(self.weights[rows] - positives)
            tp_so_far, fp_so_far = tp[-1], fp[-1]
            last = self.last[rows]
            if last.any():
                points = Points(taken, tp, fp)
                stretch = join([previous, points if last.all() else points.at(np.flatnonzero(last))])
                previous = stretch.at(slice(-1, None))
                yield stretch

    @cached_property
    @np.errstate(invalid="ignore")
    def summary(self) -> Summary:
        area = precisions = np.float64(0)
        for _, tp, fp in self.sweep():
            area += dot(np.diff(fp), tp[1:] + tp[:-1]) / 2
            precisions += dot(np.diff(tp), tp[1:] / (tp[1:] + fp[1:]))
        auc, average_precision = np.minimum([area / tp[-1] / fp[-1], precisions / tp[-1]], 1).tolist()
        return Summary(float(tp[-1]), float(fp[-1]), auc, average_precision)

    @np.errstate(invalid="ignore")
    def ks(self) -> float:
        """Kolmogorov and Smirnov's: the widest gap between the two classes' distributions of the score."""
        positives, negatives, _, _ = self.summary
        return float(np.max([np.abs(tp / positives - fp / negatives).max() for _, tp, fp in self.sweep()]))

    def thinned(self, count: int) -> Points:
        """At most `count` points, ending with the last and evenly spaced along the curve, so a rare class shows."""
        if np.count_nonzero(self.last) <= count:
            return join(stretch.at(slice(1, None)) for stretch in self.sweep())
        positives, negatives, _, _ = self.summary
        # Along the curve, the rate of each class that is present rises from 0 to 1.
        marks = np.linspace(0, np.count_nonzero([positives, negatives]), count)[:-1]
        parts = []
        for stretch in self.sweep():
            travelled = stretch.tp[1:] / (positives or 1) + stretch.fp[1:] / (negatives or 1)
            passed, marks = np.split(marks, [np.searchsorted(marks, travelled[-1], "right")])
            parts.append(stretch.at(1 + np.searchsorted(travelled, passed)))
        points = join([*parts, stretch.at(slice(-1, None))])
        return points.at(np.unique(points.taken, return_index=True)[1])

    def auc_variance(self, frequency: bool) -> float:
        """DeLong's."""
        variance = 0.0
        by_mass = self._by_mass(frequency)
        masses = None if by_mass is self else by_mass.sweep()
        for stretch, of_positive, of_negative in self._placements(by_mass):
            _, tp, fp = stretch if masses is None else next(masses)
            variance += dot(np.diff(tp), np.square(of_positive)) + dot(np.diff(fp), np.square(of_negative))
        return variance

    def class_sizes(self, frequency: bool) -> tuple[float, float]:
        """How many positive and negative rows of equal weight would say as much."""
        totals, masses = self.summary, self._by_mass(frequency).summary
        return totals.positives**2 / (masses.positives or 1), totals.negatives**2 / (masses.negatives or 1)

    def add_influence(self, influence: Floats, frequency: bool) -> None:
        """Adds each row's term in `auc_variance`, which is the sum of their squares.

        Being linear, the terms of several AUCs on the same rows may be subtracted or averaged first.
        """
        by_mass = self._by_mass(frequency)
        for stretch, *by_class in self._placements(by_mass):
            rows = slice(stretch.taken[0], stretch.taken[-1])
            sizes = np.diff(stretch.taken)
            terms = np.where(self.positive[rows], *(np.repeat(placements, sizes) for placements in by_class))
            influence[self.order[rows]] += terms if by_mass.weights is None else terms * np.sqrt(by_mass.weights[rows])

    def _by_mass(self, frequency: bool) -> "Ranking":
        """In a variance, a frequency counts once for each copy of its row, and a relative weight by its square."""
        return self if frequency or self.weights is None else replace(self, weights=np.square(self.weights))

    def _placements(self, by_mass: "Ranking") -> Iterator[tuple[Points, Floats, Floats]]:
        """The influence on the AUC of a positive and of a negative row at each score; NaN without two of each."""
        positives, negatives, auc, _ = self.summary
        positive_scale = _standard_error_scale(positives, by_mass.summary.positives)
        negative_scale = _standard_error_scale(negatives, by_mass.summary.negatives)
        for stretch in self.sweep():
            below_positive = 1 - (stretch.fp[1:] + stretch.fp[:-1]) / (2 * negatives)
            above_negative = (stretch.tp[1:] + stretch.tp[:-1]) / (2 * positives)
            yield stretch, (below_positive - auc) * positive_scale, (above_negative - auc) * negative_scale


def rank(scores: Scores) -> Ranking:
    """Of two classes. There must be a row at least, and no weight of zero."""
    score = scores.ranked_by
    weights = scores.weights
    order = np.argsort(score)[::-1]
    last = np.ones(len(order), np.bool_)
    for rows in chunks(len(order) - 1):
        ordered = score[order[rows.start : rows.stop + 1]]
        last[rows] = ordered[1:] != ordered[:-1]
    return Ranking(order, (scores.actual == 1)[order], last, None if weights is None else weights[order])


def auc_interval(auc: float, variance: float, sizes: Sequence[tuple[float, float]]) -> list[float] | None:
    """The 95% interval of a mean of AUCs. `sizes` has the positive and the negative rows of each."""
    margin = NORMAL_95 * math.sqrt(variance)
    if not math.isfinite(auc + margin):
        return None
    if np.min(sizes) < MANY_OF_A_CLASS:
        return _score_interval(auc, sizes)
    return [max(auc - margin, 0.0), min(auc + margin, 1.0)]


def _score_interval(auc: float, sizes: Sequence[tuple[float, float]]) -> list[float]:
    """Newcombe's: each true AUC that would make this one unsurprising, by Hanley and McNeil's variance for it."""
    truths = np.append(np.linspace(0, 1, 2001), auc)
    shared = (1 - truths) / (2 - truths) + truths / (1 + truths)
    variances = [truths * (1 - truths) * (1 + ((m + n) / 2 - 1) * shared) / (m * n) for m, n in sizes]
    plausible = truths[np.square(truths - auc) <= NORMAL_95**2 * np.mean(variances, axis=0) / len(sizes)]
    return [float(plausible.min()), float(plausible.max())]


def dot(a: Floats, b: Floats) -> float:
    # BLAS would wake its threads for every stretch.
    return np.einsum("i,i", a, b)


def _standard_error_scale(total: float, mass: float) -> float:
    """1 / sqrt(n (n - 1)) for n rows of unit weight."""
    pairs = total * total - mass
    return 1 / math.sqrt(pairs) if pairs > 1e-12 * mass else math.nan
