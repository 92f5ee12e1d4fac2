import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from statsmodels.stats.proportion import proportion_confint

from app.compute.links import sigmoid
from app.compute.metrics import curves
from app.compute.metrics.scores import Scores


@pytest.fixture(autouse=True, params=[7, 8000])
def chunk_rows(request, monkeypatch):
    """With short chunks, runs of tied scores cross from one to the next."""
    monkeypatch.setattr("app.compute.metrics.scores.CHUNK_ROWS", request.param)


def sample(n=400, weighted=False, decimals=1):
    random = np.random.default_rng(2)
    z = random.normal(-1, 1.5, n).round(decimals)
    weights = random.integers(0, 4, n) * 1.0 if weighted else None
    return Scores(np.arange(n), (random.random(n) < sigmoid(z)) * 1.0, sigmoid(z), weights, z)


def scores_of(actual, predicted):
    return Scores(np.arange(len(actual)), np.array(actual, dtype=float), np.array(predicted, dtype=float))


@pytest.mark.parametrize("weighted", [False, True])
def test_roc_and_precision_recall_match_scikit_learn(weighted):
    scores = sample(weighted=weighted)
    given = {"y_true": scores.actual, "y_score": scores.predicted, "sample_weight": scores.weights}
    fpr, tpr, thresholds = sk.roc_curve(**given, drop_intermediate=False)
    curve = curves.roc(scores)
    assert curve["thresholds"] == [None, *thresholds[1:]]
    np.testing.assert_allclose([curve["fpr"], curve["tpr"]], [fpr, tpr])
    precision, recall, _ = sk.precision_recall_curve(**given)
    curve = curves.precision_recall(scores)
    np.testing.assert_allclose([curve["precision"], curve["recall"]], [precision[-2::-1], recall[-2::-1]])


@pytest.mark.parametrize("decimals", [0, 12])
def test_the_interval_is_delongs_from_every_pair(decimals):
    scores = sample(decimals=decimals)
    wins = np.sign(scores.predicted[scores.actual == 1, None] - scores.predicted[scores.actual == 0]) / 2 + 0.5
    variance = sum(wins.mean(axis=axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    assert curves.roc(scores)["auc_ci"] == pytest.approx(wins.mean() + np.array([-1, 1]) * 1.959964 * variance**0.5)


@pytest.mark.parametrize("max_points", [2, 3, 50])
def test_thinning_keeps_the_ends_and_the_exact_summaries(max_points):
    scores = sample(3000, decimals=12)
    whole, thin = curves.roc(scores, 10_000), curves.roc(scores, max_points)
    assert len(whole["fpr"]) == 3001
    assert max_points * 0.9 <= len(thin["fpr"]) <= max_points
    assert (thin["fpr"][0], thin["tpr"][0], thin["fpr"][-1], thin["tpr"][-1]) == (0, 0, 1, 1)
    assert set(zip(thin["fpr"], thin["tpr"], strict=True)) <= set(zip(whole["fpr"], whole["tpr"], strict=True))
    assert thin["auc"] == whole["auc"]
    assert curves.threshold_table(scores, max_points=max_points)["best"] == curves.threshold_table(scores)["best"]


def test_lift_worked_by_hand():
    curve = curves.lift(scores_of([1, 0, 1, 0], [0.9, 0.5, 0.5, 0.1]))
    assert (curve["fraction"], curve["gain"]) == ([0.25, 0.75, 1], [0.5, 1, 1])
    assert curve["lift"] == pytest.approx([2, 4 / 3, 1])


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_calibration_matches_scikit_learn(strategy):
    scores = sample(decimals=12)
    observed, predicted = calibration_curve(scores.actual, scores.predicted, n_bins=10, strategy=strategy)
    curve = curves.calibration(scores, 10, strategy)
    np.testing.assert_allclose([curve["observed"], curve["predicted"]], [observed, predicted])
    interval = proportion_confint(observed * curve["counts"], np.array(curve["counts"]), method="wilson")
    np.testing.assert_allclose([curve["observed_low"], curve["observed_high"]], interval, atol=1e-12)


def test_weighted_calibration_equals_repeated_rows():
    scores = sample(weighted=True)
    copies = replace(scores.take(np.repeat(scores.rows, scores.weights.astype(int))), weights=None)
    weighted, repeated = curves.calibration(scores, frequency=True), curves.calibration(copies)
    for name in repeated.keys() - {"counts"}:
        assert weighted[name] == pytest.approx(repeated[name]), name


@pytest.mark.parametrize("weighted", [False, True])
def test_the_best_thresholds_are_those_of_an_exhaustive_search(weighted):
    scores = sample(150, weighted)
    weights = np.ones(150) if scores.weights is None else scores.weights
    y, merits = scores.actual == 1, {}
    for threshold in np.unique(scores.predicted[weights > 0])[::-1]:
        called = scores.predicted >= threshold
        tp, fp, fn, tn = (weights @ cell for cell in (y & called, ~y & called, y & ~called, ~y & ~called))
        merits[threshold] = {"f1": tp / (2 * tp + fp + fn), "youden": tp / (tp + fn) - fp / (fp + tn)}
        merits[threshold]["cost"] = -fp - 5 * fn
    expected = {rule: max(merits, key=lambda at: merits[at][rule]) for rule in ("f1", "youden", "cost")}
    best = curves.threshold_table(scores, cost_fn=5)["best"]
    assert {rule: row["threshold"] for rule, row in best.items()} == expected
    assert [curves.best_threshold(scores, rule) for rule in ("f1", "youden")] == [expected["f1"], expected["youden"]]


def test_calling_no_row_positive_can_be_cheapest():
    best = curves.threshold_table(scores_of([0, 1], [0.9, 0.1]), cost_fp=10)["best"]["cost"]
    assert (best["threshold"], best["cost"], best["tp"]) == (None, 1, 0)


@pytest.mark.parametrize("scores", [scores_of([1], [1]), scores_of([0, 0], [0, 1]), scores_of([1, 1], [0.2, 0.2])])
def test_rows_of_one_class_give_nulls(scores):
    makers = curves.roc, curves.precision_recall, curves.lift, curves.calibration, curves.threshold_table
    roc, *_, table = json.loads(json.dumps([make(scores) for make in makers], allow_nan=False))
    assert roc["auc"] is table["best"]["youden"] is None
    assert curves.best_threshold(scores, "f1") == 0.5


def test_sampled_residuals_keep_the_worst_row_and_summarise_all():
    actual = np.random.default_rng(0).normal(size=5001)
    actual[1234] = -50
    result = curves.residuals(scores_of(actual, np.ones(5001)), 100)
    assert len(result["rows"]) <= 100
    assert result["residuals"][result["rows"].index(1234)] == -51
    assert (result["n"], result["mean"], result["std"]) == pytest.approx((5001, actual.mean() - 1, actual.std()))
    assert result["quartiles"] == pytest.approx(np.quantile(actual - 1, [0.25, 0.5, 0.75]))


def test_either_of_two_classes_can_be_the_positive_one():
    scores = sample()
    assert curves.roc(scores.against_rest(0))["auc"] == pytest.approx(curves.roc(scores)["auc"])
    assert curves.lift(scores.against_rest(0))["prevalence"] == pytest.approx(1 - scores.actual.mean())
