"""Stored scores, broken down by the values of a column or an expression."""

import numpy as np

from app.analyses.positive_rates import positive_rates
from app.compute.arrays import Floats
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, evaluate, plain
from app.errors import Invalid
from app.features.encoding import Variable
from app.features.expressions.tree import bin_names
from app.features.frame import Column, Labels
from app.features.variables import in_sort_order, labels_of
from app.spec.analysis_results import Segment
from app.tables.columns.dates import iso_date
from app.tables.columns.words import as_text

_MOST_NUMBERS = 20
_MOST_SEGMENTS = 1000


def segments(scores: Scores, by: Column, options: MetricOptions, *, dates: bool) -> list[Segment]:
    """`by` has a value for each row of `scores`. The rows in which it is missing come last."""
    labels = in_sort_order(by) if isinstance(by, Labels) else _grouped(by, dates=dates)
    levels = [*labels.levels, None]
    codes = np.where(labels.codes < 0, len(labels.levels), labels.codes)
    order = np.argsort(codes, kind="stable")
    present, starts = np.unique(codes[order], return_index=True)
    if len(present) > _MOST_SEGMENTS:
        detail = f"`by` gives {len(present):,} segments, and the limit is {_MOST_SEGMENTS:,}. Choose a coarser one."
        raise Invalid("invalid_value", detail, field="by")
    expected = _expected_variances(scores, options)
    groups = np.split(order, starts[1:])
    rates = positive_rates(scores, groups, options) if options.n_classes == 2 else [{}] * len(groups)
    found = []
    for code, rows, own_rates in zip(present, groups, rates, strict=True):
        part = scores.take(rows)
        means = _means(part, expected[rows], options)
        found.append(Segment(segment=levels[code], metrics=evaluate(part, options), **plain(means), **own_rates))
    return found


def overall(scores: Scores, options: MetricOptions) -> Segment:
    (whole,) = segments(scores, np.zeros(len(scores.rows)), options, dates=False)
    return whole.model_copy(update={"segment": None, "positive_ratio": None, "positive_ratio_ci": None})


def _grouped(values: Floats, *, dates: bool) -> Labels:
    """By value, or of many values by decile."""
    labels = labels_of(Variable(column=""), values)
    if len(labels.levels) <= _MOST_NUMBERS:
        return Labels(labels.codes, [iso_date(float(day)) for day in labels.levels]) if dates else labels
    missing = np.isnan(values)
    edges = np.unique(np.quantile(values[~missing], np.arange(1, 10) / 10, method="inverted_cdf"))
    names = bin_names(list(map(iso_date if dates else as_text, edges.tolist())))
    return Labels(np.where(missing, -1, np.searchsorted(edges, values)), names)


@np.errstate(all="ignore")
def _expected_variances(scores: Scores, options: MetricOptions) -> Floats:
    """Of each row, were the model right. A segment in which a rare event did not happen shows far less than this."""
    predicted = scores.predicted
    if options.n_classes == 2:
        return predicted * (1 - predicted)
    if options.deviance_power is None:
        return np.zeros(len(predicted))
    weights = scores.weights_or_ones
    shape = predicted**options.deviance_power + predicted**2 / options.theta
    return np.nan_to_num(shape * (weights @ (scores.actual - predicted) ** 2) / (weights @ shape))


@np.errstate(all="ignore")
def _means(scores: Scores, expected_variances: Floats, options: MetricOptions) -> dict[str, Floats]:
    """Under an exposure, for each unit of it."""
    weights = scores.weights_or_ones
    volume = weights.sum() if scores.exposure is None else weights @ scores.exposure
    shares = weights / volume
    actual = scores.actual
    if scores.predicted.ndim == 1:
        # A frequency stands for that many rows, whose errors do not move together.
        masses = weights if options.frequency else weights**2
        std_error = np.sqrt(max(masses @ (actual - scores.predicted) ** 2, masses @ expected_variances)) / volume
        return {"mean_actual": shares @ actual, "mean_predicted": shares @ scores.predicted, "std_error": std_error}
    observed = np.bincount(actual.astype(np.intp), shares, scores.predicted.shape[1]).astype(float)
    return {"mean_actual": observed, "mean_predicted": shares @ scores.predicted}
