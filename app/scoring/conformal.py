"""Prediction intervals from held-out errors: split conformal prediction, within bands of the prediction."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from typing import Self

import numpy as np

from app.compute.arrays import Floats, Ints
from app.features.encoding import Stored
from app.scoring.predictors.base import require

_BAND_ROWS = 400
_MOST_BANDS = 12
_MOST_RANKS = 200


class ErrorBand(Stored):
    """The errors of the held-out rows whose predictions fall in one band."""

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


class Conformal(Stored):
    ratios: bool
    """Whether an error is the actual over the predicted value, rather than their difference."""
    edges: list[float]
    """The highest prediction of each band but the last."""
    bands: list[ErrorBand]
    least: float | None = None
    """That the target can be."""
    most: float | None = None

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls, actual: Floats, predicted: Floats, counts: Floats, *, ratios: bool, least: float | None, most: float | None
    ) -> Self:
        """`counts` says how many cases each held-out row stands for."""
        edges = _edges(np.sort(predicted))
        bands = []
        # A band at a time: a streamed job has no room for the errors of all its rows.
        for rows in _rows_by_band(predicted, edges):
            errors = actual[rows] / predicted[rows] if ratios else actual[rows] - predicted[rows]
            bands.append(ErrorBand.of(np.nan_to_num(errors), counts[rows]))
        return cls(ratios=ratios, edges=edges, bands=bands, least=least, most=most)

    @property
    def highest_level(self) -> float:
        return 1 - 2 / (min(band.size for band in self.bands) + 1)

    def supports(self, level: float) -> bool:
        return all(band.rank_for(level) >= 1 for band in self.bands)

    def intervals(self, predicted: Floats, level: float) -> Floats:
        """(n, 2), at a level that it `supports`."""
        errors = np.array([band.ends(level) for band in self.bands])[np.searchsorted(self.edges, predicted)]
        ends = predicted[:, None] * errors if self.ratios else predicted[:, None] + errors
        if self.least is None:
            return ends
        # An interval wholly below the bound stays there, since cutting it down to a point would feign certainty.
        return np.where(ends[:, 1:] >= self.least, np.clip(ends, self.least, self.most), ends)

    def check(self) -> None:
        in_order = self.edges == sorted(self.edges) and len(self.bands) == len(self.edges) + 1
        require(in_order, "the intervals need ascending edges, and a band more than there are edges")
        for band in self.bands:
            ranked = band.size > 0 and band.ranks[:1] == [1] and band.ranks == sorted(band.ranks)
            require(ranked, "a band's ranks must rise from 1")
            require(len(band.lowest) == len(band.highest) == len(band.ranks), "a band needs two errors for each rank")


def _edges(ordered: Floats) -> list[float]:
    """Equal predictions share a band, and one that they would leave too small joins its neighbour."""
    size = len(ordered)
    n_bands = min(size // _BAND_ROWS, _MOST_BANDS)
    edges = []
    start = 0
    for index in range(1, n_bands):
        end = int(np.searchsorted(ordered, ordered[index * size // n_bands - 1], "right"))
        if min(end - start, size - end) >= 0.75 * _BAND_ROWS and np.isfinite(ordered[end]):
            edges.append(float(ordered[end - 1] / 2 + ordered[end] / 2))
            start = end
    return edges


def _rows_by_band(predicted: Floats, edges: list[float]) -> Iterator[Ints]:
    left = np.ones(len(predicted), bool)
    for edge in edges:
        rows = np.flatnonzero(left & (predicted <= edge))
        left[rows] = False
        yield rows
    yield np.flatnonzero(left)
