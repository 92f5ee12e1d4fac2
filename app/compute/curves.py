"""Curves from stored scores, as plain values. All but `residuals` take two classes: see `Scores.against_rest`."""

from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from app.compute.arrays import Floats, Ints
from app.compute.confusion import rates
from app.compute.metrics import plain
from app.compute.ranking import NORMAL_95, Ranking, auc_interval, rank
from app.compute.scores import Scores

MAX_POINTS = 2000
_QUANTILE_POINTS = 200


@np.errstate(all="ignore")
def roc(scores: Scores, max_points: int = MAX_POINTS, *, frequency: bool = False) -> dict[str, Any]:
    scores, ranking = _ranked(scores)
    kept = _thinned(ranking, max_points - 1)
    influence = ranking.influence(scores.actual == 1, scores.weights, frequency)
    return plain(
        {
            "auc": ranking.auc,
            "auc_ci": auc_interval(ranking.auc, influence),
            "fpr": np.append(0, ranking.fp[kept]) / ranking.fp[-1],
            "tpr": np.append(0, ranking.tp[kept]) / ranking.tp[-1],
            "thresholds": np.append(np.nan, _thresholds(scores, ranking, kept)),
        }
    )


@np.errstate(all="ignore")
def precision_recall(scores: Scores, max_points: int = MAX_POINTS) -> dict[str, Any]:
    scores, ranking = _ranked(scores)
    kept = _thinned(ranking, max_points)
    tp, fp = ranking.tp[kept], ranking.fp[kept]
    return plain(
        {
            "average_precision": ranking.average_precision,
            "prevalence": tp[-1] / (tp[-1] + fp[-1]),
            "precision": tp / (tp + fp),
            "recall": tp / tp[-1],
            "thresholds": _thresholds(scores, ranking, kept),
        }
    )


@np.errstate(all="ignore")
def lift(scores: Scores, max_points: int = MAX_POINTS) -> dict[str, Any]:
    """Taking rows from the highest score down: the `fraction` taken, the share of positives found, and their ratio."""
    scores, ranking = _ranked(scores)
    kept = _thinned(ranking, max_points)
    tp, taken = ranking.tp[kept], ranking.tp[kept] + ranking.fp[kept]
    fraction, gain = taken / taken[-1], tp / tp[-1]
    return plain(
        {
            "prevalence": tp[-1] / taken[-1],
            "fraction": fraction,
            "gain": gain,
            "lift": gain / fraction,
            "thresholds": _thresholds(scores, ranking, kept),
        }
    )


def calibration(
    scores: Scores, bins: int = 10, strategy: Literal["quantile", "uniform"] = "quantile", *, frequency: bool = False
) -> dict[str, Any]:
    """The observed rate against the mean probability in each bin that holds a row. Equal scores share a bin."""
    scores = scores.weighted_rows()
    weights = np.ones(len(scores.actual)) if scores.weights is None else scores.weights
    edges: Floats = np.arange(1, bins) / bins
    if strategy == "quantile":
        edges = _quantiles(scores.predicted, scores.weights, edges)
    index = np.searchsorted(edges, scores.predicted)
    counts = np.bincount(index)

    def totals(values: Floats) -> Floats:
        return np.bincount(index, values)[counts > 0].astype(np.float64)

    weight = totals(weights)
    predicted, observed = totals(weights * scores.predicted) / weight, totals(weights * scores.actual) / weight
    low, high = _wilson_interval(observed, weight if frequency else weight**2 / totals(weights**2))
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
    ranking, table = _every_threshold(scores)
    table["cost"] = cost_fp * table["fp"] + cost_fn * table["fn"]
    thresholds = np.append(np.nan, ranking.scores)
    best = {"f1": _best(table["f1"]), "youden": _best(table["youden"]), "cost": _best(-table["cost"], first=0)}
    kept = np.append(0, _thinned(ranking, max_points - 1) + 1)

    def row(at: int) -> dict[str, float]:
        return {"threshold": thresholds[at]} | {name: column[at] for name, column in table.items()}

    return plain(
        {"best": {rule: None if at is None else row(at) for rule, at in best.items()}, "thresholds": thresholds[kept]}
        | {name: column[kept] for name, column in table.items()}
    )


@np.errstate(all="ignore")
def best_threshold(scores: Scores, rule: Literal["f1", "youden"]) -> float:
    """The highest of the probabilities that do best by `rule`; 0.5 if the rows lack a class."""
    if not len(scores.weighted_rows().actual):
        return 0.5
    ranking, table = _every_threshold(scores)
    at = _best(table[rule])
    return float(ranking.scores[at - 1]) if at is not None and ranking.has_both_classes else 0.5


@np.errstate(all="ignore")
def residuals(scores: Scores, max_points: int = MAX_POINTS) -> dict[str, Any]:
    """Actual less predicted, for a sample of rows that includes the worst. The summaries are of all rows."""
    scores = scores.weighted_rows()
    residual = scores.actual - scores.predicted
    kept = _sample_with_extremes(residual, max_points)
    mean = np.average(residual, weights=scores.weights)
    points = min(len(residual), _QUANTILE_POINTS)
    levels = (np.arange(points) + 0.5) / points
    quantiles = _quantiles(residual, scores.weights, np.append(levels, [0.25, 0.5, 0.75]))
    return plain(
        {
            "n": len(residual),
            "mean": mean,
            "std": np.sqrt(np.average(np.square(residual - mean), weights=scores.weights)),
            "quartiles": quantiles[points:],
            "rows": scores.rows[kept],
            "actual": scores.actual[kept],
            "predicted": scores.predicted[kept],
            "residuals": residual[kept],
            "normal_quantiles": [NormalDist().inv_cdf(level) for level in levels],
            "residual_quantiles": quantiles[:points],
        }
    )


def _ranked(scores: Scores) -> tuple[Scores, Ranking]:
    scores = scores.weighted_rows()
    return scores, rank(scores.ranked_by, scores.actual == 1, scores.weights)


def _thresholds(scores: Scores, ranking: Ranking, groups: Ints) -> Floats:
    """As probabilities, even where the rows were ranked by log-odds."""
    return scores.predicted[ranking.order[ranking.starts[groups]]]


def _thinned(ranking: Ranking, count: int) -> Ints:
    """At most `count` groups, ending with the last and evenly spaced along the ROC curve, so a rare class shows."""
    if len(ranking.scores) <= count:
        return np.arange(len(ranking.scores))
    travelled = ranking.tp / (ranking.tp[-1] or 1) + ranking.fp / (ranking.fp[-1] or 1)
    kept = np.searchsorted(travelled, np.linspace(0, travelled[-1], count)[:-1])
    return np.unique(np.append(kept, len(travelled) - 1))


def _every_threshold(scores: Scores) -> tuple[Ranking, dict[str, Floats]]:
    # A threshold applies to probabilities, so rows that only their log-odds tell apart stay together.
    scores = scores.weighted_rows()
    ranking = rank(scores.predicted, scores.actual == 1, scores.weights)
    tp, fp = np.append(0, ranking.tp), np.append(0, ranking.fp)
    fn, tn = tp[-1] - tp, fp[-1] - fp
    table = {"tp": tp, "fp": fp, "fn": fn, "tn": tn} | rates(tp, fp, fn, tn)
    table["accuracy"] = (tp + tn) / (tp[-1] + fp[-1])
    table["youden"] = table["recall"] + table["specificity"] - 1
    return ranking, table


def _best(values: Floats, first: int = 1) -> int | None:
    """The first index, from `first` on, that is within rounding of the largest value."""
    top = values[first:].max()
    return None if np.isnan(top) else first + int(np.argmax(values[first:] >= top - 1e-14 * abs(top)))


def _quantiles(values: Floats, weights: Floats | None, levels: Floats) -> Floats:
    if weights is None:
        # A full sort is quicker than partitioning at hundreds of levels.
        return np.sort(values)[np.ceil(levels * len(values) - 1e-9).astype(np.intp) - 1]
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")


def _wilson_interval(rate: Floats, n: Floats) -> tuple[Floats, Floats]:
    pull = NORMAL_95**2 / n
    centre = (rate + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return np.clip(centre - margin, 0, rate), np.clip(centre + margin, rate, 1)


def _sample_with_extremes(residual: Floats, count: int) -> Ints:
    if len(residual) <= count:
        return np.arange(len(residual))
    extremes = max(count // 200, 1)
    worst = np.argpartition(np.abs(residual), -extremes)[-extremes:]
    return np.union1d(worst, np.random.default_rng(0).choice(len(residual), count - extremes, replace=False))
