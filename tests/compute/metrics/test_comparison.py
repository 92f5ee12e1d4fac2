import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from app.compute.links import sigmoid
from app.compute.metrics.comparison import Contender, compare
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions


def contenders(classes, n=120, weights=None):
    random = np.random.default_rng(3)
    signal = random.normal(size=n)
    actual = signal if classes is None else (signal > 0) * 1.0
    guesses = [(signal + random.normal(0, noise, n)).round(1) for noise in (0.8, 1.1)]
    predictions = guesses if classes is None else map(sigmoid, guesses)
    return [Contender(Scores(np.arange(n), actual, p, weights), MetricOptions(classes)) for p in predictions]


def test_a_mean_over_rows_gets_the_paired_t_test():
    pair = contenders(None)
    expected = stats.ttest_rel(*((one.scores.actual - one.scores.predicted) ** 2 for one in pair))
    result = compare("mse", *pair, confidence=0.9)
    assert result.method == "paired_t"
    assert (result.p_value, *result.ci) == pytest.approx((expected.pvalue, *expected.confidence_interval(0.9)))


def test_auc_gets_delongs_test(monkeypatch):
    monkeypatch.setattr("app.compute.metrics.scores.CHUNK_ROWS", 3)
    pair = contenders([0, 1])
    positive = pair[0].scores.actual == 1
    a, b = (np.sign(c.scores.predicted[positive, None] - c.scores.predicted[~positive]) / 2 for c in pair)
    variance = sum((a - b).mean(axis=axis).var(ddof=1) / a.shape[1 - axis] for axis in (0, 1))
    result = compare("auc", *pair)
    assert result.difference == pytest.approx((a - b).mean())
    assert result.p_value == pytest.approx(2 * stats.norm.sf(abs(result.difference) / variance**0.5))


def test_the_bootstrap_agrees_with_the_delta_method():
    pair = contenders(None)
    first, second = ((one.scores.actual - one.scores.predicted) ** 2 for one in pair)
    influence = first / (2 * first.mean() ** 0.5) - second / (2 * second.mean() ** 0.5)
    result = compare("rmse", *pair)
    assert result.method == "bootstrap"
    assert result.std_error == pytest.approx(stats.sem(influence), rel=0.1)


@pytest.mark.parametrize("metric", ["auc", "log_loss", "f1"])
def test_frequency_weights_equal_repeated_rows(metric):
    counts = np.arange(120) % 4
    pair = contenders([0, 1], weights=counts * 1.0)
    weighted = [replace(one, options=replace(one.options, frequency=True)) for one in pair]
    index = np.repeat(np.arange(120), counts)
    repeated = [replace(one, scores=replace(one.scores.take(index), weights=None)) for one in pair]
    expected = pytest.approx(compare(metric, *repeated).std_error, rel=0.1 if metric == "f1" else 1e-9)
    assert compare(metric, *weighted).std_error == expected


@pytest.mark.parametrize("metric", ["auc", "brier", "mcc"])
def test_a_model_does_not_differ_from_itself(metric):
    one = contenders([0, 1])[0]
    result = compare(metric, one, one)
    assert (result.difference, result.ci, result.p_value) == (0, (0, 0), 1)


@pytest.mark.parametrize("metric", ["mse", "rmse", "r2"])
def test_one_row_gives_no_p_value(metric):
    assert math.isnan(compare(metric, *contenders(None, n=1)).p_value)
