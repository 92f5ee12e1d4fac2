"""Split conformal intervals: quantiles of the held-out errors, each taken relative to a fitted scale.

The scale gives an interval its width. Bands of the prediction give it its shape, as small counts are skewed and
large ones are not.
"""

import math
from bisect import bisect_right
from typing import Self

import numpy as np

from app.compute.arrays import TINY, Floats, Ints
from app.features.encoding import Stored
from app.scoring.predictors.base import require

_MOST_RANKS = 200


class Scale(Stored):
    """A typical error's size. Its log is linear in log(prediction - origin) between knots, and level beyond them."""

    origin: float = 0
    knots: list[float] = [0]
    log_sizes: list[float] = [0]

    def at(self, predicted: Floats) -> Floats:
        return np.exp(np.interp(np.log(np.maximum(predicted - self.origin, TINY)), self.knots, self.log_sizes))


class ErrorBand(Stored):
    """The scaled errors of the held-out rows whose predictions fall in one band."""

    size: float
    ranks: list[int]
    """Counted from either end, and further apart towards the middle, where one more or less matters little."""
    lowest: list[float]
    highest: list[float]

    @classmethod
    def of(cls, errors: Floats, counts: Floats) -> Self:
        order = np.argsort(errors)
        size = float(counts.sum())
        ranks = np.unique(np.geomspace(1, max((size + 1) // 2, 1), _MOST_RANKS).round())

        def from_one_end(order: Ints) -> list[float]:
            places = np.searchsorted(np.cumsum(counts[order]), ranks)
            return errors[order.take(places, mode="clip")].tolist()

        return cls(
            size=size, ranks=list(map(int, ranks)), lowest=from_one_end(order), highest=from_one_end(order[::-1])
        )

    def rank_for(self, level: float) -> int:
        """A new error is as likely to take any of size + 1 places, and k of those lie below rank k."""
        return math.floor((self.size + 1) * (1 - level) / 2 + 1e-9)

    def ends(self, level: float) -> tuple[float, float]:
        place = bisect_right(self.ranks, self.rank_for(level)) - 1
        return self.lowest[place], self.highest[place]


class Zeros(Stored):
    """The share of held-out targets that were 0, at some ascending predictions."""

    predictions: list[float]
    shares: list[float]


class Conformal(Stored):
    ratios: bool
    """Whether an error is the actual over the predicted value, rather than their difference."""
    scale: Scale = Scale()
    """Divides each difference, or each ratio's distance from 1."""
    edges: list[float]
    """The highest prediction of each band but the last."""
    ramps: list[float] = []
    """For each edge, how far to either side of it the two bands are blended, so that the width does not jump."""
    bands: list[ErrorBand]
    least: float | None = None
    """That the target can be."""
    most: float | None = None
    zeros: Zeros | None = None

    @property
    def highest_level(self) -> float:
        return 1 - 2 / (min(band.size for band in self.bands) + 1)

    def supports(self, level: float) -> bool:
        return all(band.rank_for(level) >= 1 for band in self.bands)

    def intervals(self, predicted: Floats, level: float) -> Floats:
        """(n, 2), at a level that it `supports`."""
        errors = self._errors(predicted, level)
        centre = predicted[:, None]
        scale = self.scale.at(centre)
        ends = centre * (1 + scale * (errors - 1)) if self.ratios else centre + scale * errors
        if self.zeros:
            # A lower end just above 0 would leave out every zero, where they are more than the tail's share.
            common = np.interp(predicted, self.zeros.predictions, self.zeros.shares) > (1 - level) / 2
            ends[common, 0] = 0
        return ends

    def within_bounds(self, ends: Floats) -> Floats:
        if self.least is None:
            return ends
        # An interval wholly below the bound stays there, since cutting it down to a point would feign certainty.
        return np.where(ends[:, 1:] >= self.least, np.clip(ends, self.least, self.most), ends)

    def check(self) -> None:
        _check_curve("scale", self.scale.knots, self.scale.log_sizes)
        if self.zeros:
            _check_curve("share of zeros", self.zeros.predictions, self.zeros.shares)
        in_order = self.edges == sorted(self.edges) and len(self.bands) == len(self.edges) + 1
        require(in_order, "the intervals need ascending edges, and a band more than there are edges")
        require(len(self.ramps) in (0, len(self.edges)), "the intervals need a ramp for each edge")
        for band in self.bands:
            ranked = band.size > 0 and band.ranks[:1] == [1] and band.ranks == sorted(band.ranks)
            require(ranked, "a band's ranks must rise from 1")
            require(len(band.lowest) == len(band.highest) == len(band.ranks), "a band needs two errors for each rank")

    def _errors(self, predicted: Floats, level: float) -> Floats:
        """(n, 2): the scaled errors at both ends."""
        of_bands = np.array([band.ends(level) for band in self.bands])
        if not self.edges:
            return np.repeat(of_bands, len(predicted), axis=0)
        ramps = self.ramps or 0
        places = np.column_stack([np.subtract(self.edges, ramps), np.add(self.edges, ramps)]).ravel()
        at_places = np.repeat(of_bands, 2, axis=0)[1:-1]
        return np.column_stack([np.interp(predicted, places, end) for end in at_places.T])


def _check_curve(name: str, places: list[float], values: list[float]) -> None:
    fits = places and places == sorted(places) and len(places) == len(values)
    require(fits, f"the intervals' {name} needs a value at each of some ascending places")
