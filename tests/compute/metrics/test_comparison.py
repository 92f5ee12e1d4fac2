import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from app.compute.links import sigmoid
from app.compute.metrics.comparison import Contender, compare
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, evaluate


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


def false_winners(metric, draw, classes=None, repeats=300):
    """The share of tables on which one of two equally good models is called better."""
    random = np.random.default_rng(0)
    found = 0
    for _ in range(repeats):
        actual, guess, weights, groups = draw(random)
        pair = (Scores(np.arange(len(actual)), actual, guess(), weights) for _ in range(2))
        result = compare(metric, *(Contender(one, MetricOptions(classes)) for one in pair), groups=groups)
        found += result.p_value < 0.05
    return found / repeats


def in_groups(random):
    groups = np.repeat(np.arange(12), np.arange(1, 13) * 3)
    actual = np.arange(len(groups)) % 2.0
    return (
        actual,
        lambda: sigmoid((actual - 0.5) * random.normal(1, 2, 12)[groups] + random.normal(size=234)),
        None,
        groups,
    )


def three_positives(random):
    actual = (np.arange(200) < 3) * 1.0
    return actual, lambda: sigmoid(actual + random.normal(size=200)), None, None


def heavy_tails_and_weights(random):
    return random.standard_t(2.5, 80), lambda: random.standard_t(2.5, 80), random.lognormal(0, 2, 80), None


@pytest.mark.parametrize(
    ("metric", "draw", "classes"),
    [
        ("auc", in_groups, [0, 1]),
        ("log_loss", in_groups, [0, 1]),
        ("auc", three_positives, [0, 1]),
        ("mse", heavy_tails_and_weights, None),
    ],
)
def test_equal_models_rarely_have_a_winner(metric, draw, classes):
    assert false_winners(metric, draw, classes) < 0.08


def test_the_bootstrap_draws_whole_groups():
    pair = contenders(None)
    groups = np.repeat(np.arange(120), 4)
    copied = [replace(one, scores=one.scores.take(groups)) for one in pair]
    assert compare("rmse", *copied, groups=groups).std_error == pytest.approx(compare("rmse", *pair).std_error)


def test_four_rows_decided_differently_name_no_winner():
    actual = np.arange(1000) % 2.0
    guesses = actual, np.where(np.arange(1000) < 4, 1 - actual, actual)
    pair = (Contender(Scores(np.arange(1000), actual, guess), MetricOptions([0, 1])) for guess in guesses)
    # The sign test, which is exact, gives 0.125.
    assert compare("accuracy", *pair).p_value == pytest.approx(0.125, abs=0.02)


@pytest.mark.parametrize(("positives", "gap"), [(3, 1), (10, 3)])
def test_the_interval_of_an_auc_holds_for_a_rare_class(positives, gap):
    random = np.random.default_rng(0)
    actual = (np.arange(200) < positives) * 1.0
    covered = 0
    for _ in range(200):
        scores = Scores(np.arange(200), actual, sigmoid(gap * actual + random.normal(size=200)))
        low, high = evaluate(scores, MetricOptions([0, 1]))["auc_ci"]
        covered += low <= stats.norm.cdf(gap / 2**0.5) <= high
    assert covered > 180
