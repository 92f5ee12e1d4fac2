"""Curves from stored scores, as plain values. All but `residuals` take two classes: see `Scores.against_rest`."""

from collections.abc import Callable
from dataclasses import replace
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.metrics.confusion import f1, rates
from app.compute.metrics.ranking import NORMAL_95, ORIGIN, Points, Ranking, auc_interval, join, rank
from app.compute.metrics.rates import Binning
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import plain
from app.compute.quantiles import lower_quantiles

Merit = Callable[[Floats, Floats, Floats, Floats], Floats]
"""From tp, fp, fn and tn; higher is better."""

MAX_POINTS = 2000
_QUANTILE_POINTS = 200
_TAIL_POINTS = 50


@np.errstate(all="ignore")
def roc(scores: Scores, max_points: int = MAX_POINTS, *, frequency: bool = False) -> dict[str, Any]:
    scores, ranking = _ranked(scores)
    points = join([ORIGIN, ranking.thinned(max_points - 1)])
    return plain(
        {
            "auc": ranking.summary.auc,
            "auc_ci": auc_interval(
                ranking.summary.auc, ranking.auc_variance(frequency), [ranking.class_sizes(frequency)]
            ),
            "fpr": points.fp / points.fp[-1],
            "tpr": points.tp / points.tp[-1],
            "thresholds": _thresholds(scores, ranking, points),
        }
    )


@np.errstate(all="ignore")
def precision_recall(scores: Scores, max_points: int = MAX_POINTS) -> dict[str, Any]:
    scores, ranking = _ranked(scores)
    _, tp, fp = points = ranking.thinned(max_points)
    return plain(
        {
            "average_precision": ranking.summary.average_precision,
            "prevalence": tp[-1] / (tp[-1] + fp[-1]),
            "precision": tp / (tp + fp),
            "recall": tp / tp[-1],
            "thresholds": _thresholds(scores, ranking, points),
        }
    )


@np.errstate(all="ignore")
def lift(scores: Scores, max_points: int = MAX_POINTS) -> dict[str, Any]:
    """Taking rows from the highest score down: the `fraction` taken, the share of positives found, and their ratio."""
    scores, ranking = _ranked(scores)
    _, tp, fp = points = ranking.thinned(max_points)
    fraction = (tp + fp) / (tp[-1] + fp[-1])
    gain = tp / tp[-1]
    return plain(
        {
            "prevalence": tp[-1] / (tp[-1] + fp[-1]),
            "fraction": fraction,
            "gain": gain,
            "lift": gain / fraction,
            "thresholds": _thresholds(scores, ranking, points),
        }
    )


def calibration(
    scores: Scores, bins: int = 10, strategy: Binning = "quantile", *, frequency: bool = False
) -> dict[str, Any]:
    """The observed rate against the mean probability in each bin that holds a row. Equal scores share a bin."""
    scores = scores.weighted_rows()
    weights = scores.weights_or_ones
    edges: Floats = np.arange(1, bins) / bins
    if strategy == "quantile":
        edges = lower_quantiles(scores.predicted, scores.weights, edges)
    index = np.searchsorted(edges, scores.predicted)
    counts = np.bincount(index)

    def totals(values: Floats) -> Floats:
        return np.bincount(index, values)[counts > 0].astype(np.float64)

    weight = totals(weights)
    predicted = totals(weights * scores.predicted) / weight
    observed = totals(weights * scores.actual) / weight
    low, high = wilson_interval(observed, weight if frequency else weight**2 / totals(weights**2))
    return plain(
        {
            "expected_error": np.abs(predicted - observed) @ weight / weight.sum(),
            "predicted": predicted,
            "observed": observed,
            "observed_low": low,
            "observed_high": high,
            "counts": counts[counts > 0],
        }
    )


@np.errstate(all="ignore")
def threshold_table(
    scores: Scores, cost_fp: float = 1, cost_fn: float = 1, max_points: int = MAX_POINTS
) -> dict[str, Any]:
    """A row per distinct probability, after one that calls no row positive. The best are found before thinning."""
    scores, ranking = _ranked_by_probability(scores)

    def table(points: Points) -> dict[str, Any]:
        counts = _counts(ranking, points)
        tp, fp, fn, tn = counts.values()
        return {
            **{name: count.astype(np.int64) if scores.weights is None else count for name, count in counts.items()},
            **rates(**counts),
            "accuracy": (tp + tn) / (tp + fp + fn + tn),
            "youden": _youden(**counts),
            "cost": cost_fp * fp + cost_fn * fn,
        }

    def best(merit: Merit, *, with_origin: bool = False) -> dict[str, Any] | None:
        point = _best(ranking, merit, with_origin=with_origin)
        if point is None:
            return None
        row = {"threshold": _thresholds(scores, ranking, point)} | table(point)
        return {name: column.item() for name, column in row.items()}

    cheapest = best(_saving(cost_fp, cost_fn), with_origin=True)
    points = join([ORIGIN, ranking.thinned(max_points - 1)])
    best_rows = {rule: best(merit) for rule, merit in _RULES.items()} | {"cost": cheapest}
    return plain({"best": best_rows, "thresholds": _thresholds(scores, ranking, points), **table(points)})


@np.errstate(all="ignore")
def best_threshold(scores: Scores, rule: Literal["f1", "youden"] | tuple[float, float]) -> float:
    """The highest of the probabilities that do best by `rule`; 0.5 if the rows lack a class.

    A pair is the cost of a false positive and of a false negative. If it is cheapest to call no row positive, it is 1.
    """
    if not len(scores.weighted_rows().actual):
        return 0.5
    scores, ranking = _ranked_by_probability(scores)
    point = _best(ranking, _RULES[rule]) if isinstance(rule, str) else _best(ranking, _saving(*rule), with_origin=True)
    if point is None or np.isnan(ranking.summary.auc):
        return 0.5
    return np.nan_to_num(_thresholds(scores, ranking, point), nan=1).item()


@np.errstate(all="ignore")
def residuals(scores: Scores, max_points: int = MAX_POINTS) -> dict[str, Any]:
    """Actual less predicted, for a sample of rows that includes the worst. The summaries are of all rows."""
    scores = scores.weighted_rows()
    residual = scores.actual - scores.predicted
    kept = _sample_with_extremes(residual, max_points)
    mean = np.average(residual, weights=scores.weights)
    points = min(len(residual), _QUANTILE_POINTS)
    levels = (np.arange(points) + 0.5) / points
    tails = _tail_levels(len(residual), points)
    quantiles = lower_quantiles(residual, scores.weights, np.concatenate([levels, [0.25, 0.5, 0.75], tails]))
    if len(tails):
        # However little they weigh.
        quantiles[[points + 3, -1]] = residual.min(), residual.max()
    return plain(
        {
            "n": len(residual),
            "mean": mean,
            "std": np.sqrt(np.average(np.square(residual - mean), weights=scores.weights)),
            "quartiles": quantiles[points : points + 3],
            "rows": scores.rows[kept],
            "actual": scores.actual[kept],
            "predicted": scores.predicted[kept],
            "residuals": residual[kept],
            "normal_quantiles": [NormalDist().inv_cdf(level) for level in levels],
            "residual_quantiles": quantiles[:points],
            "normal_tails": [NormalDist().inv_cdf(level) for level in tails],
            "residual_tails": quantiles[points + 3 :],
        }
    )


def _tail_levels(n_rows: int, points: int) -> Floats:
    """Of the rows beyond the first and the last of `points` even quantiles: the worst, and ever fewer of the rest."""
    if n_rows == points:
        return np.empty(0)
    ranks = np.unique(np.geomspace(1, max(n_rows // (2 * points), 1), _TAIL_POINTS).round())
    lower = (ranks - 0.5) / n_rows
    return np.concatenate([lower, 1 - lower[::-1]])


def _ranked(scores: Scores) -> tuple[Scores, Ranking]:
    scores = scores.weighted_rows()
    return scores, rank(scores)


def _ranked_by_probability(scores: Scores) -> tuple[Scores, Ranking]:
    """A threshold applies to probabilities, so rows that only their log-odds tell apart stay together."""
    return _ranked(replace(scores, log_odds=None))


def _thresholds(scores: Scores, ranking: Ranking, points: Points) -> Floats:
    """As probabilities, even where the rows were ranked by log-odds. The origin has none."""
    return np.where(points.taken > 0, scores.predicted[ranking.order[points.taken - 1]], np.nan)


def _counts(ranking: Ranking, points: Points) -> dict[str, Floats]:
    positives, negatives, _, _ = ranking.summary
    return {"tp": points.tp, "fp": points.fp, "fn": positives - points.tp, "tn": negatives - points.fp}


def _youden(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
    return tp / (tp + fn) - fp / (fp + tn)


def _saving(cost_fp: float, cost_fn: float) -> Merit:
    return lambda tp, fp, fn, tn: -cost_fp * fp - cost_fn * fn


_RULES: dict[str, Merit] = {"f1": f1, "youden": _youden}


def _best(ranking: Ranking, merit: Merit, *, with_origin: bool = False) -> Points | None:
    """The first point that is within rounding of the greatest merit; None if that is undefined."""

    def winner(points: Points) -> Points:
        merits = merit(*_counts(ranking, points).values())
        top = merits.max()
        return points.at(np.flatnonzero(merits >= top - 1e-14 * abs(top))[:1])

    first = 0 if with_origin else 1
    finalists = join(winner(stretch.at(slice(first, None))) for stretch in ranking.sweep())
    return winner(finalists) if len(finalists.taken) else None


def wilson_interval(rate: Floats, n: Floats) -> tuple[Floats, Floats]:
    shrinkage = NORMAL_95**2 / n
    centre = (rate + shrinkage / 2) / (1 + shrinkage)
    margin = np.sqrt(shrinkage * rate * (1 - rate) + shrinkage**2 / 4) / (1 + shrinkage)
    return np.clip(centre - margin, 0, rate), np.clip(centre + margin, rate, 1)


def _sample_with_extremes(residual: Floats, count: int) -> Ints:
    if len(residual) <= count:
        return np.arange(len(residual))
    extremes = max(count // 200, 1)
    worst = np.argpartition(np.abs(residual), -extremes)[-extremes:]
    return np.union1d(worst, np.random.default_rng(0).choice(len(residual), count - extremes, replace=False))
