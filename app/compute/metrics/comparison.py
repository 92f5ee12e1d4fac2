"""Whether two models differ on the same rows. Pairing the rows removes the noise that the models share."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import stdtr, stdtrit

from app.compute.arrays import Floats, Ints
from app.compute.metrics.per_row import row_metrics
from app.compute.metrics.ranking import MANY_OF_A_CLASS
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, auc_with_influence, measure, row_losses, tunable

Method = Literal["delong", "paired_t", "bootstrap"]

# Resamples times rows. A large sample gets fewer resamples, which Student's t then allows for.
_BOOTSTRAP_BUDGET = 10_000_000
_FEW_ROWS = 30


@dataclass(frozen=True)
class Contender:
    scores: Scores
    options: MetricOptions


@dataclass(frozen=True)
class Difference:
    """What is undefined is NaN."""

    values: tuple[float, float]
    difference: float
    """The first value less the second."""
    std_error: float
    ci: tuple[float, float]
    p_value: float
    method: Method
    winner: int | None
    """0 or 1, for the one that is better beyond chance."""

    @property
    def defined(self) -> bool:
        return all(map(math.isfinite, self.ci))


@np.errstate(all="ignore")
def compare(
    metric: str, first: Contender, second: Contender, confidence: float = 0.95, groups: Ints | None = None
) -> Difference:
    """Both must have scored the same rows, with the same targets and weights.

    `groups` numbers each row's group from 0, where the rows of a group are not independent.
    """
    if groups is not None:
        groups = np.unique(groups[first.scores.weights_or_ones > 0], return_inverse=True)[1]
        # The copies that a frequency stands for are all in one group.
        first, second = (replace(one, options=replace(one.options, frequency=False)) for one in (first, second))
    first, second = (replace(one, scores=one.scores.weighted_rows()) for one in (first, second))
    values = measure(metric, first.scores, first.options), measure(metric, second.scores, second.options)
    difference = values[0] - values[1]
    method = _method(metric, first.options)
    std_error = df = math.nan
    if math.isfinite(difference):
        std_error, df = _UNCERTAINTY[method](metric, first, second, groups)
    margin = float(stdtrit(df, (1 + confidence) / 2)) * std_error
    statistic = 0 if difference == 0 and std_error == 0 else np.divide(difference, std_error)
    p_value = float(2 * stdtr(df, -abs(statistic)))
    winner = None
    if abs(difference) > margin:
        higher_is_better = tunable(first.options.n_classes)[metric]
        winner = 0 if (difference > 0) == higher_is_better else 1
    ci = difference - margin, difference + margin
    return Difference(values, difference, std_error, ci, p_value, method, winner)


def _method(metric: str, options: MetricOptions) -> Method:
    if metric == "auc":
        return "delong"
    return "paired_t" if metric in row_metrics(options) else "bootstrap"


def _delong(metric: str, first: Contender, second: Contender, groups: Ints | None) -> tuple[float, float]:
    a, b = (auc_with_influence(one.scores, one.options)[1] for one in (first, second))
    rarest = _rarest_class(first, groups)
    if groups is None:
        return float(np.linalg.norm(a - b)), math.inf if rarest >= MANY_OF_A_CLASS else rarest - 1
    return float(np.linalg.norm(np.bincount(groups, a - b)) * np.sqrt(np.divide(rarest, rarest - 1))), rarest - 1


def _paired_t(metric: str, first: Contender, second: Contender, groups: Ints | None) -> tuple[float, float]:
    one, other = (
        row_losses(metric, each.scores.actual, each.scores.predicted, each.scores.log_odds, each.options)
        for each in (first, second)
    )
    assert one is not None and other is not None
    weights = first.scores.weights_or_ones
    deviations = one - other - np.average(one - other, weights=weights)
    frequency = first.options.frequency
    df = _sample_size(weights, groups, frequency=frequency) - 1
    # Rows on which the models agree, as most do for accuracy, say nothing of which is better.
    differing = _sample_size(weights * (one != other), groups, frequency=frequency)
    if 0 < differing < _FEW_ROWS:
        df = min(df, max(differing - 1, 1))
    if frequency:
        return float(np.sqrt(weights @ deviations**2 / (weights.sum() * (weights.sum() - 1)))), df
    shares = _totals(weights, groups) / weights.sum()
    parts = _totals(weights * deviations, groups) / weights.sum()
    # A heavy row or group pulls the mean towards itself, and so shows only this much of its variance.
    shown = 1 - 2 * shares + shares @ shares
    return float(np.sqrt(np.sum(parts**2 / shown))), df


def _bootstrap(metric: str, first: Contender, second: Contender, groups: Ints | None) -> tuple[float, float]:
    """Resamples by Poisson counts, which reweight the rows rather than copy them."""
    n = len(first.scores.actual)
    weights = first.scores.weights_or_ones
    units = np.arange(n) if groups is None else groups
    random = np.random.default_rng(0)
    differences = np.empty(int(np.clip(_BOOTSTRAP_BUDGET // n, 30, 1000)))
    for index in range(len(differences)):
        if first.options.frequency:
            drawn = random.poisson(weights).astype(float)
        else:
            drawn = random.poisson(1, units.max() + 1)[units] * weights
        a, b = (measure(metric, replace(one.scores, weights=drawn), one.options) for one in (first, second))
        differences[index] = a - b
    defined = differences[np.isfinite(differences)]
    size = _rarest_class(first, groups)
    if len(defined) < len(differences) / 2 or size <= 1:
        return math.nan, math.nan
    # The resamples vary as the rows do about their own mean, which is less than about the true one.
    return float(defined.std(ddof=1)) * math.sqrt(size / (size - 1)), min(len(defined), size) - 1


_UNCERTAINTY = {"delong": _delong, "paired_t": _paired_t, "bootstrap": _bootstrap}
"""Each gives the difference's standard error and its degrees of freedom."""


def _totals(values: Floats, groups: Ints | None) -> Floats:
    return values if groups is None else np.bincount(groups, values).astype(float)


def _sample_size(weights: Floats, groups: Ints | None, *, frequency: bool) -> float:
    """How many independent rows of equal weight would say as much."""
    totals = _totals(weights, groups)
    return float(totals.sum() if frequency else totals.sum() ** 2 / (totals @ totals))


def _rarest_class(contender: Contender, groups: Ints | None) -> float:
    """Its sample size, which is all that a rate or a ranking rests on. For a regression, that of all rows."""
    scores = contender.scores
    classes = np.zeros(len(scores.actual)) if contender.options.classes is None else scores.actual
    sizes = [
        _sample_size(scores.weights_or_ones * (classes == each), groups, frequency=contender.options.frequency)
        for each in np.unique(classes)
    ]
    if len(sizes) <= 2:
        return min(sizes)
    # A mean over the classes rests on them all. This is Satterthwaite's count for variances of 1 / size.
    variances = 1 / np.array(sizes)
    return float(variances.sum() ** 2 / np.sum(variances**3))
