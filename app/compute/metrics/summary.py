"""Every metric of a set of scores. All are weighted, and a weight of k counts as k copies of its row."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from app.compute.arrays import Floats
from app.compute.metrics.confusion import DECISION_METRICS, class_rates, confusion_matrix, decision_metrics, macro
from app.compute.metrics.per_row import MetricOptions as MetricOptions
from app.compute.metrics.per_row import RowErrors, decide, row_metrics
from app.compute.metrics.ranking import Ranking, Summary, auc_interval, dot, rank
from app.compute.metrics.rates import gini
from app.compute.metrics.scores import Scores

_REGRESSION = ("mse", "rmse", "mae", "r2", "correlation", "huber", "log_cosh", "quantile", "deviance", "gini")
_RANKING = ("auc", "average_precision")
_PROBABILITY = ("log_loss", "kl_divergence", "brier")
_MARGIN = ("focal", "exponential", "hinge")
PROBABILITY_METRICS = _PROBABILITY + _MARGIN
_HIGHER_IS_BETTER = {"r2", "correlation", "gini", "ks", *_RANKING, *DECISION_METRICS} - {"zero_one"}


def tunable(n_classes: int | None) -> dict[str, bool]:
    """Each scalar metric, and whether higher is better. `deviance` is defined only given a `deviance_power`."""
    names: tuple[str, ...] = _REGRESSION if n_classes is None else DECISION_METRICS + _RANKING + _PROBABILITY
    if n_classes == 2:
        names = (*DECISION_METRICS, *_RANKING, "ks", *PROBABILITY_METRICS)
    return {name: name in _HIGHER_IS_BETTER for name in names}


@np.errstate(all="ignore")
def evaluate(scores: Scores, options: MetricOptions) -> dict[str, Any]:
    """Every metric as plain Python values, an undefined one being None."""
    counted = scores.weighted_rows()
    values: dict[str, Any] = {}
    if len(counted.actual):
        values = _regression(counted, options) if options.classes is None else _classification(counted, options)
    return in_order(values | {"n": len(scores.actual)}, options)


@np.errstate(all="ignore")
def measure(name: str, scores: Scores, options: MetricOptions) -> float:
    """One scalar metric, or NaN where it is undefined."""
    scores = scores.weighted_rows()
    if not len(scores.actual):
        return math.nan
    if name in row_metrics(options):
        return _row_means([name], scores, options)[name]
    if name == "deviance":
        return math.nan
    if name == "gini":
        return gini(scores)
    if options.classes is None:
        return _from_moments(_row_means(["mse"], scores, options)["mse"], scores, options)[name]
    if name == "ks":
        return rank(scores).ks()
    if name in _RANKING:
        return macro([getattr(ranking.summary, name) for ranking in _rankings(scores, options)])
    return decision_metrics(confusion(scores, options))[name]


@np.errstate(all="ignore")
def row_losses(
    name: str, actual: Floats, predicted: Floats | None, log_odds: Floats | None, options: MetricOptions
) -> Floats | None:
    """The per-row values of a metric that is their weighted mean; None for any other metric.

    `actual` is (n,). Predictions are (..., n), or (..., n, classes) beyond two classes; the result is (..., n).
    """
    metric = row_metrics(options).get(name)
    return None if metric is None else metric(RowErrors(actual, predicted, log_odds, options))


def baseline(scores: Scores, training: float | Sequence[float] | Floats, options: MetricOptions) -> dict[str, Any]:
    """The metrics, on the same rows, of always predicting the training mean or the training share of each class."""
    constant = np.asarray(training, dtype=np.float64).ravel()
    if options.classes is None:
        predicted = np.broadcast_to(constant[0], scores.actual.shape)
        return evaluate(Scores(scores.rows, scores.actual, predicted, scores.weights), options)
    # All rows of a class get the same prediction, so one row of their total weight stands for them.
    classes = np.arange(len(options.classes))
    totals = np.bincount(scores.actual.astype(np.intp), scores.weights, len(classes)).astype(np.float64)
    predicted = np.tile(constant, (len(classes), 1)) if options.multiclass else np.full(2, constant[-1])
    metrics = evaluate(Scores(classes, classes.astype(np.float64), predicted, totals), options)
    return metrics | {"n": len(scores.actual), "auc_ci": None if metrics["auc"] is None else [0.5, 0.5]}


def confusion(scores: Scores, options: MetricOptions) -> Floats:
    assert options.classes is not None
    matrix = np.zeros((len(options.classes), len(options.classes)))
    for chunk in scores.in_chunks():
        matrix += confusion_matrix(chunk.actual, decide(chunk.predicted, options), chunk.weights, len(matrix))
    return matrix


def decisions(matrix: Floats, options: MetricOptions) -> dict[str, Any]:
    """The metrics that need no more than the confusion matrix."""
    values: dict[str, Any] = decision_metrics(matrix)
    if options.multiclass:
        by_class = class_rates(matrix) | {"support": matrix.sum(axis=1)}
        values["per_class"] = [
            {"class": label} | {name: float(column[index]) for name, column in by_class.items()}
            for index, label in enumerate(options.classes or ())
        ]
    return values


@np.errstate(all="ignore")
def auc_with_influence(scores: Scores, options: MetricOptions) -> tuple[list[Summary], Floats]:
    """A summary of each class that is ranked, and each row's influence on their mean AUC."""
    summaries = []
    influence = np.zeros(len(scores.actual))
    for ranking in _rankings(scores, options):
        summaries.append(ranking.summary)
        if math.isfinite(ranking.summary.auc):
            ranking.add_influence(influence, options.frequency)
    influence /= sum(math.isfinite(summary.auc) for summary in summaries)
    return summaries, influence


def in_order(values: dict[str, Any], options: MetricOptions) -> dict[str, Any]:
    """`values` in the order in which metrics are reported, with None for any that is absent or not finite."""
    names = ["n", *tunable(options.n_classes)]
    if options.classes is not None:
        names.insert(names.index("auc") + 1, "auc_ci")
    elif options.deviance_power is None:
        names.remove("deviance")
    if options.multiclass:
        names.append("per_class")
    return {name: plain(values.get(name)) for name in names}


def plain(value: Any) -> Any:
    """Arrays as lists and NumPy's floats as Python's, with None for what is not finite."""
    if isinstance(value, np.ndarray):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


def _regression(scores: Scores, options: MetricOptions) -> dict[str, Any]:
    means = _row_means(row_metrics(options), scores, options)
    return means | _from_moments(means["mse"], scores, options) | {"gini": gini(scores)}


def _classification(scores: Scores, options: MetricOptions) -> dict[str, Any]:
    values = decisions(confusion(scores, options), options)
    if options.multiclass:
        summaries, influence = auc_with_influence(scores, options)
        variance = dot(influence, influence)
        sizes = _class_sizes(scores, options)
        for of_class, summary in zip(values["per_class"], summaries, strict=True):
            of_class.update(auc=summary.auc, average_precision=summary.average_precision)
    else:
        (ranking,) = _rankings(scores, options)
        summaries = [ranking.summary]
        values["ks"] = ranking.ks()
        variance = ranking.auc_variance(options.frequency)
        sizes = [ranking.class_sizes(options.frequency)]
    values |= {name: macro([getattr(summary, name) for summary in summaries]) for name in _RANKING}
    values["auc_ci"] = auc_interval(values["auc"], variance, sizes)
    return values | _row_means([name for name in row_metrics(options) if name not in values], scores, options)


def _class_sizes(scores: Scores, options: MetricOptions) -> list[tuple[float, float]]:
    """Of each class that some row has, and of the rest: how many rows of equal weight would say as much."""
    classes = scores.actual.astype(np.intp)
    totals = np.bincount(classes, scores.weights)
    masses = totals if options.frequency or scores.weights is None else np.bincount(classes, scores.weights**2)
    sizes = totals[totals > 0] ** 2 / masses[totals > 0]
    return [(size, sizes.sum() - size) for size in sizes]


def _rankings(scores: Scores, options: MetricOptions) -> Iterator[Ranking]:
    for index in range(scores.predicted.shape[1]) if options.multiclass else [1]:
        yield rank(scores.against_rest(index))


def _total(values: Floats, weights: Floats | None) -> float:
    return values.sum() if weights is None else dot(values, weights)


def _total_weight(scores: Scores) -> float:
    return len(scores.actual) if scores.weights is None else scores.weights.sum()


def _row_means(names: Iterable[str], scores: Scores, options: MetricOptions) -> dict[str, float]:
    metrics = row_metrics(options)
    totals = dict.fromkeys(names, 0.0)
    for chunk in scores.in_chunks():
        rows = RowErrors(chunk.actual, chunk.predicted, chunk.log_odds, options)
        for name in totals:
            totals[name] += _total(metrics[name](rows), chunk.weights)
    weight = _total_weight(scores)
    return {name: float(total / weight) for name, total in totals.items()}


def _from_moments(mse: float, scores: Scores, options: MetricOptions) -> dict[str, float]:
    weight = _total_weight(scores)
    # Held within the values' range, the mean of a constant is that constant, and so its variance is exactly 0.
    actual_mean, predicted_mean = (
        np.clip(_total(values, scores.weights) / weight, values.min(), values.max())
        for values in (scores.actual, scores.predicted)
    )
    sums = np.zeros(3)
    for chunk in scores.in_chunks():
        actual = chunk.actual - actual_mean
        predicted = chunk.predicted - predicted_mean
        pairs = (actual, actual), (predicted, predicted), (actual, predicted)
        sums += [_total(a, b if chunk.weights is None else b * chunk.weights) for a, b in pairs]
    actual_variance, predicted_variance, covariance = sums / weight
    reference = actual_variance if options.centred else actual_variance + actual_mean**2
    spread = np.sqrt(actual_variance) * np.sqrt(predicted_variance)
    return {
        "rmse": math.sqrt(mse),
        "r2": _explained(mse, reference) if 0 < reference < math.inf else math.nan,
        "correlation": float(np.clip(covariance / spread, -1, 1)) if 0 < spread < math.inf else math.nan,
    }


def _explained(mse: float, variance: float) -> float:
    """R², rounded so that predicting the mean gives exactly 0."""
    share = float(1 - mse / variance)
    return 0.0 if abs(share) < 1e-13 else share
