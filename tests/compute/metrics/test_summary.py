import json
import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as sk

from app.compute.links import sigmoid
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import (
    MetricOptions,
    auc_with_influence,
    baseline,
    evaluate,
    measure,
    row_losses,
    tunable,
)

REGRESSION = MetricOptions(None)
BINARY = MetricOptions(["no", "yes"])
THREE = MetricOptions(["a", "b", "c"])
KINDS = [replace(REGRESSION, deviance_power=1.5), BINARY, THREE]


def scores_of(actual, predicted, weights=None, log_odds=None):
    floats = [None if v is None else np.array(v, dtype=float) for v in (actual, predicted, weights, log_odds)]
    return Scores(np.arange(len(actual)), *floats)


def sample(options, n=300, weighted=False):
    """Scores with many ties; weights are whole numbers, zero among them."""
    random = np.random.default_rng(1)
    weights = random.integers(0, 4, n) if weighted else None
    if options.classes is None:
        mean = random.uniform(1, 5, n)
        return scores_of(random.gamma(4, mean / 4), mean, weights)
    if options.multiclass:
        shares = random.integers(1, 6, (n, 3))
        shares = shares / shares.sum(axis=1, keepdims=True)
        return scores_of(random.multinomial(1, shares).argmax(axis=1), shares, weights)
    z = random.normal(size=n).round(1)
    return scores_of(random.random(n) < sigmoid(z), sigmoid(z), weights, z)


def picked(metrics, expected):
    return {name: metrics[name] for name in expected}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_regression_matches_scikit_learn_over_several_chunks(weighted, power):
    scores = sample(REGRESSION, 20_001, weighted)
    pair, weight = (scores.actual, scores.predicted), {"sample_weight": scores.weights}
    covariance = np.cov(*pair, aweights=scores.weights)
    expected = {
        "n": 20_001,
        "mse": sk.mean_squared_error(*pair, **weight),
        "rmse": sk.root_mean_squared_error(*pair, **weight),
        "mae": sk.mean_absolute_error(*pair, **weight),
        "r2": sk.r2_score(*pair, **weight),
        "correlation": covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]),
        "log_cosh": np.average(np.log(np.cosh(pair[0] - pair[1])), weights=scores.weights),
        "quantile": sk.mean_pinball_loss(*pair, alpha=0.9, **weight),
        "deviance": sk.mean_tweedie_deviance(*pair, power=power, **weight),
    }
    metrics = evaluate(scores, MetricOptions(None, quantile=0.9, deviance_power=power))
    assert picked(metrics, expected) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", [replace(BINARY, threshold=0.4), THREE])
def test_classification_matches_scikit_learn(options, weighted):
    scores = sample(options, weighted=weighted)
    y, p, weight = scores.actual, scores.predicted, {"sample_weight": scores.weights}
    decided = p.argmax(axis=1) if options.multiclass else p >= 0.4
    averaged = weight | {"average": "macro" if options.multiclass else "binary"}
    expected = {
        "accuracy": sk.accuracy_score(y, decided, **weight),
        "zero_one": sk.zero_one_loss(y, decided, **weight),
        "precision": sk.precision_score(y, decided, **averaged),
        "recall": sk.recall_score(y, decided, **averaged),
        "f1": sk.f1_score(y, decided, **averaged),
        "balanced_accuracy": sk.balanced_accuracy_score(y, decided, **weight),
        "mcc": sk.matthews_corrcoef(y, decided, **weight),
        "auc": sk.roc_auc_score(y, p, multi_class="ovr", **weight),
        "average_precision": sk.average_precision_score(y, p, **weight),
        "log_loss": sk.log_loss(y, p, **weight),
        "brier": sk.brier_score_loss(y, p, **weight),
    }
    assert picked(evaluate(scores, options), expected) == pytest.approx(expected, rel=1e-11)


def test_losses_worked_by_hand():
    metrics = evaluate(scores_of([0, 0, 5], [1, -3, 5]), MetricOptions(None, delta=2, centred=False))
    assert metrics["huber"] == pytest.approx((0.5 + 2 * (3 - 1)) / 3)
    assert metrics["r2"] == pytest.approx(1 - 10 / 25)
    assert "deviance" not in metrics
    metrics = evaluate(scores_of([1, 0], [0.8, 0.5]), replace(BINARY, gamma=3))
    assert metrics["focal"] == pytest.approx(-(0.2**3 * math.log(0.8) + 0.5**3 * math.log(0.5)) / 2)
    assert metrics["exponential"] == pytest.approx((1 / 4 + 1) / 2)
    assert metrics["hinge"] == pytest.approx(0.5)
    assert (metrics["specificity"], metrics["recall"]) == (0, 1)


def test_log_cosh_is_accurate_for_tiny_and_huge_residuals():
    assert measure("log_cosh", scores_of([1e-7], [0]), REGRESSION) == pytest.approx(5e-15, rel=1e-7, abs=0)
    assert measure("log_cosh", scores_of([1e5], [0]), REGRESSION) == pytest.approx(1e5 - math.log(2), rel=1e-14)


@pytest.mark.parametrize("options", KINDS)
def test_frequency_weights_equal_repeated_rows(options):
    scores = sample(options, weighted=True)
    copies = replace(scores.take(np.repeat(scores.rows, scores.weights.astype(int))), weights=None)
    weighted, repeated = evaluate(scores, replace(options, frequency=True)), evaluate(copies, options)
    for name in repeated.keys() - {"n", "per_class"}:
        assert weighted[name] == pytest.approx(repeated[name]), name
    assert weighted.get("per_class", []) == [pytest.approx(one) for one in repeated.get("per_class", [])]


def test_the_scale_of_relative_weights_leaves_the_interval_alone():
    scores = sample(BINARY)
    scaled = replace(scores, weights=np.full(300, 1e-3))
    assert evaluate(scaled, BINARY)["auc_ci"] == pytest.approx(evaluate(scores, BINARY)["auc_ci"])


@pytest.mark.parametrize("options", KINDS)
def test_one_metric_and_row_losses_agree_with_all_metrics(options):
    scores = sample(options, weighted=True)
    metrics = evaluate(scores, options)
    names = tunable(options.classes and len(options.classes))
    assert set(names) == set(metrics) - {"n", "auc_ci", "per_class"}
    path = np.stack([scores.predicted[::-1], scores.predicted])
    for name in names:
        assert measure(name, scores, options) == pytest.approx(metrics[name]), name
        if (losses := row_losses(name, scores.actual, path, None, options)) is not None:
            assert losses.shape == (2, 300)
            assert np.average(losses[1], weights=scores.weights) == pytest.approx(metrics[name]), name


def test_row_losses_from_log_odds_alone():
    actual, z = np.array([1.0, 0.0]), np.array([[-800.0, -1.0]])
    assert row_losses("log_loss", actual, None, z, BINARY)[0] == pytest.approx([800, math.log1p(math.exp(-1))])
    assert row_losses("zero_one", actual, None, z, BINARY).tolist() == [[1, 0]]
    assert row_losses("auc", actual, None, z, BINARY) is None


def test_the_direction_of_each_metric_prefers_the_truth():
    actual = [0, 0, 1, 1]
    good, bad = scores_of(actual, [0.1, 0.2, 0.8, 0.9]), scores_of(actual, [0.9, 0.2, 0.8, 0.1])
    for options, count in ((KINDS[0], None), (BINARY, 2)):
        for name, higher in tunable(count).items():
            assert (measure(name, good, options) > measure(name, bad, options)) == higher, name


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_baseline_is_a_constant_prediction(options, weighted):
    scores = sample(options, weighted=weighted)
    training = 2.5 if options.classes is None else [0.2, 0.5, 0.3] if options.multiclass else [0.7, 0.3]
    constant = np.broadcast_to(0.3 if options is BINARY else training, scores.predicted.shape)
    expected = evaluate(scores_of(scores.actual, constant, scores.weights), options)
    metrics = baseline(scores, training, options)
    for name in expected.keys() - {"per_class"}:
        assert metrics[name] == pytest.approx(expected[name]), name


@pytest.mark.parametrize(
    ("scores", "options", "undefined"),
    [
        (scores_of([3], [2]), REGRESSION, {"r2", "correlation"}),
        (scores_of([0.1] * 7, range(7)), REGRESSION, {"r2", "correlation"}),
        (scores_of(range(7), [0.1] * 7, [0.3] * 7), REGRESSION, {"correlation"}),
        (scores_of([1e200, -1e200], [0, 1]), REGRESSION, {"mse", "rmse", "r2", "correlation", "gini"}),
        (scores_of([0, 2], [1, 2]), MetricOptions(None, deviance_power=2), {"deviance"}),
        (scores_of([0, 2], [0, 2]), MetricOptions(None, deviance_power=1), set()),
        (scores_of([1], [0.9]), BINARY, {"specificity", "balanced_accuracy", "mcc", "auc", "auc_ci", "ks"}),
        (scores_of([0, 0, 1], [0.1, 0.2, 0.3]), BINARY, {"precision", "mcc", "auc_ci"}),
        (scores_of([0, 1, 0, 1], [0, 1, 1, 0]), BINARY, set()),
        (scores_of([1, 2], [1, 2], [0, 0]), REGRESSION, set(tunable(None)) - {"deviance"}),
    ],
)
def test_what_is_undefined_is_none(scores, options, undefined):
    metrics = json.loads(json.dumps(evaluate(scores, options), allow_nan=False))
    assert {name for name, value in metrics.items() if value is None} == undefined


def test_log_odds_rank_rows_whose_probabilities_round_to_one():
    z = np.array([40.0, 50.0, 60.0, 70.0])
    metrics = evaluate(scores_of([0, 0, 1, 1], sigmoid(z), log_odds=z), BINARY)
    assert (metrics["auc"], metrics["log_loss"]) == (1, 22.5)


def test_an_absent_class_is_left_out_of_macro_averages():
    shares = [[0.8, 0.1, 0.1], [0.3, 0.6, 0.1], [0.1, 0.8, 0.1], [0.2, 0.7, 0.1]]
    metrics = evaluate(scores_of([0, 0, 1, 1], shares), THREE)
    assert (metrics["recall"], metrics["auc"], metrics["auc_ci"][1]) == (0.75, 1, 1)
    absent = {"class": "c", "support": 0, "recall": None, "auc": None, "specificity": 1}
    assert picked(metrics["per_class"][2], absent) == absent


@pytest.mark.parametrize(("options", "bytes_a_row"), [(REGRESSION, 18), (BINARY, 16)])
def test_metrics_need_little_memory(options, bytes_a_row):
    scores = sample(options, 500_000)
    tracemalloc.start()
    evaluate(scores, options), baseline(scores, 0.5, options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000 * bytes_a_row


@pytest.mark.parametrize("frequency", [False, True])
def test_the_influences_of_rows_make_up_the_interval(frequency, monkeypatch):
    monkeypatch.setattr("app.compute.metrics.scores.CHUNK_ROWS", 7)
    scores, options = sample(BINARY, weighted=True).weighted_rows(), replace(BINARY, frequency=frequency)
    low, high = evaluate(scores, options)["auc_ci"]
    assert np.linalg.norm(auc_with_influence(scores, options)[1]) == pytest.approx((high - low) / 2 / 1.959964)


def test_the_gini_keeps_ties_together_across_chunks():
    random = np.random.default_rng(0)
    predicted = np.append(random.integers(1, 4, 30_000), random.uniform(0, 5, 500))
    actual, weights = random.poisson(predicted), random.uniform(1, 2, len(predicted))
    _, tie = np.unique(predicted, return_inverse=True)
    amount, volume = (np.append(0, np.cumsum(np.bincount(tie, each))) for each in (actual * weights, weights))
    expected = 1 - 2 * np.trapezoid(amount / amount[-1], volume / volume[-1])
    assert evaluate(scores_of(actual, predicted, weights), REGRESSION)["gini"] == pytest.approx(expected)
