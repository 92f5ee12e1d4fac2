"""Whether two models differ on the same rows. Pairing the rows removes the noise that the models share."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import stdtr, stdtrit

from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, auc_with_influence, measure, row_losses

Method = Literal["delong", "paired_t", "bootstrap"]

# Resamples times rows. A large sample gets fewer resamples, which Student's t then allows for.
_BOOTSTRAP_BUDGET = 10_000_000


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


@np.errstate(all="ignore")
def compare(metric: str, first: Contender, second: Contender, confidence: float = 0.95) -> Difference:
    """Both must have scored the same rows, with the same targets and weights."""
    first, second = (replace(one, scores=one.scores.weighted_rows()) for one in (first, second))
    values = measure(metric, first.scores, first.options), measure(metric, second.scores, second.options)
    difference = values[0] - values[1]
    method, std_error, df = _uncertainty(metric, first, second)
    margin = float(stdtrit(df, (1 + confidence) / 2)) * std_error
    statistic = 0 if difference == 0 and std_error == 0 else np.divide(difference, std_error)
    p_value = float(2 * stdtr(df, -abs(statistic)))
    return Difference(values, difference, std_error, (difference - margin, difference + margin), p_value, method)


def _uncertainty(metric: str, first: Contender, second: Contender) -> tuple[Method, float, float]:
    """The method, the difference's standard error and its degrees of freedom."""
    if metric == "auc":
        a, b = (auc_with_influence(one.scores, one.options)[1] for one in (first, second))
        return "delong", float(np.linalg.norm(a - b)), math.inf
    size = _effective_rows(first)
    one, other = (
        row_losses(metric, each.scores.actual, each.scores.predicted, each.scores.log_odds, each.options)
        for each in (first, second)
    )
    if one is None or other is None:
        std_error, df = _bootstrap(metric, first, second)
        return "bootstrap", std_error, min(df, size - 1)
    weights = first.scores.weights_or_ones
    deviations = one - other - np.average(one - other, weights=weights)
    mass = weights if first.options.frequency else weights**2
    variance = mass @ deviations**2 / (weights.sum() ** 2 - mass.sum())
    return "paired_t", float(np.sqrt(variance)), size - 1


def _effective_rows(contender: Contender) -> float:
    weights = contender.scores.weights
    if weights is None:
        return len(contender.scores.actual)
    return float(weights.sum() if contender.options.frequency else weights.sum() ** 2 / (weights @ weights))


def _bootstrap(metric: str, first: Contender, second: Contender) -> tuple[float, float]:
    """Resamples by Poisson counts, which reweight the rows rather than copy them."""
    n = len(first.scores.actual)
    weights = first.scores.weights_or_ones
    random = np.random.default_rng(0)
    differences = np.empty(int(np.clip(_BOOTSTRAP_BUDGET // n, 30, 1000)))
    for index in range(len(differences)):
        drawn = random.poisson(weights).astype(float) if first.options.frequency else random.poisson(1, n) * weights
        a, b = (measure(metric, replace(one.scores, weights=drawn), one.options) for one in (first, second))
        differences[index] = a - b
    defined = differences[np.isfinite(differences)]
    if len(defined) < len(differences) / 2:
        return math.nan, math.nan
    return float(defined.std(ddof=1)), len(defined) - 1
