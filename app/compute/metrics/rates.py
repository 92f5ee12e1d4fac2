"""How well a regression orders its rows, and whether its predictions are true along that order.

A row's volume is its weight times its exposure, and its rate is its prediction for each unit of exposure.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.metrics.ranking import NORMAL_95, dot
from app.compute.metrics.scores import Scores, chunks

Binning = Literal["quantile", "uniform"]

_TIE = 1e-11
"""Dividing by the exposure leaves equal rates this far apart, relatively."""


class RateBins(NamedTuple):
    """From the lowest rate up."""

    counts: Ints
    volume: Floats
    predicted: Floats
    observed: Floats
    margin: Floats
    """Half the 95% interval of `observed`; NaN for a bin of one row."""


def gini(scores: Scores) -> float:
    """One less twice the area under the Lorenz curve. NaN if a target is negative, or all are 0."""
    if scores.actual.min() < 0 or not scores.actual.any() or not np.isfinite(scores.predicted).all():
        return math.nan
    rates = _rates(scores)
    order = np.argsort(rates)
    # Each is the volume and the amount so far: after the last row, and after the last run of equal rates.
    reached = corner = np.zeros((2, 1))
    area = 0.0
    for chunk in chunks(len(order)):
        rows = scores.take(order[chunk])
        sums = reached + np.cumsum([_volumes(rows), _weighted(rows.actual, rows)], axis=1)
        ends = _run_ends(rates[order[chunk.start : chunk.stop + 1]])
        corners = np.hstack([corner, sums[:, ends[ends < sums.shape[1]]]])
        area += dot(np.diff(corners[0]), corners[1, 1:] + corners[1, :-1])
        reached, corner = sums[:, -1:], corners[:, -1:]
    return float(1 - area / reached.prod())


@np.errstate(all="ignore")
def rate_bins(scores: Scores, bins: int, strategy: Binning = "quantile", *, frequency: bool = False) -> RateBins:
    """Bins of equal volume, or of equal width. Equal rates share a bin, and empty bins are left out."""
    scores = scores.weighted_rows()
    rates = _rates(scores)
    volumes = _volumes(scores)
    order = np.argsort(rates)
    ends = _run_ends(rates[order])
    if strategy == "quantile":
        reached = np.append(0, np.cumsum(volumes[order])[ends])
        places = (reached[1:] + reached[:-1]) / (2 * reached[-1])
    else:
        places = np.nan_to_num((rates[order[ends]] - rates.min()) / np.ptp(rates))
    _, of_tie = np.unique(np.minimum(places * bins, bins - 1).astype(np.intp), return_inverse=True)
    index = np.empty(len(order), np.intp)
    index[order] = np.repeat(of_tie, np.diff(ends, prepend=-1))

    def totals(values: Floats) -> Floats:
        return np.bincount(index, values).astype(np.float64)

    weights = scores.weights_or_ones
    volume = totals(volumes)
    observed = totals(weights * scores.actual) / volume
    counts = np.bincount(index)
    size = totals(weights) if frequency else counts
    misses = scores.actual - observed[index] * volumes / weights
    variance = totals((weights if frequency else weights**2) * misses**2) * size / np.where(size > 1, size - 1, np.nan)
    predicted = totals(weights * scores.predicted) / volume
    return RateBins(counts, volume, predicted, observed, NORMAL_95 * np.sqrt(variance) / volume)


def _rates(scores: Scores) -> Floats:
    return scores.predicted if scores.exposure is None else scores.predicted / scores.exposure


def _volumes(scores: Scores) -> Floats:
    return scores.weights_or_ones if scores.exposure is None else _weighted(scores.exposure, scores)


def _weighted(values: Floats, scores: Scores) -> Floats:
    return values if scores.weights is None else values * scores.weights


def _run_ends(ordered: Floats) -> Ints:
    """The last place of each run of equal rates."""
    return np.flatnonzero(np.append(np.diff(ordered) > _TIE * np.abs(ordered[1:]), True))
