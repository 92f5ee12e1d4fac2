"""How often each group is called positive, and how far apart the classes' scores lie."""

import numpy as np
import pytest
from scipy.stats import binomtest, ks_2samp

from app.analyses.segments import segments
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions, evaluate, measure
from app.features.frame import Labels

OPTIONS = MetricOptions([False, True])


def by_group(called, groups, weights=None, options=OPTIONS):
    scores = Scores(np.arange(len(called)), np.arange(len(called)) % 2.0, np.where(called, 0.9, 0.1), weights)
    return segments(scores, Labels(np.array(groups), ["a", "b", "c"]), options, dates=False)


def test_rates_are_at_the_models_threshold_for_a_column_that_is_no_input(sqlite_service):
    random = np.random.default_rng(0)
    group = random.choice(["f", "m"], 600)
    x = random.normal(size=600) + (group == "m")
    table = {"x": x, "g": group, "y": x + random.logistic(size=600) > 1}
    model = sqlite_service.train(table, target="y", features=["x"], threshold=0.3)["id"]
    called = np.array(sqlite_service.predict(model, [{"x": each} for each in x])["predictions"])
    analysis = sqlite_service.post(f"/models/{model}/analyses", type="segments", by="g", on="train")
    women, men = analysis["result"]["items"]
    expected = binomtest(called[group == "f"].sum(), (group == "f").sum())
    assert women["positive_rate"] == pytest.approx(expected.statistic)
    assert women["positive_rate_ci"] == pytest.approx(expected.proportion_ci(method="wilson"))
    assert women["positive_ratio"] == pytest.approx(expected.statistic / called[group == "m"].mean())
    assert (men["positive_ratio"], men["positive_ratio_ci"]) == (1, [1, 1])


def test_the_ratios_interval_holds_the_truth_as_often_as_it_says():
    random = np.random.default_rng(0)
    groups = np.repeat([0, 1], [40, 150])
    found = [by_group(random.random(190) < np.where(groups, 0.6, 0.2), groups)[0] for _ in range(400)]
    covered = np.mean([low <= 1 / 3 <= high for low, high in (each.positive_ratio_ci for each in found)])
    assert 0.92 < covered < 0.98


def test_a_group_that_is_never_called_positive_has_a_ratio_only_beside_one_that_is():
    never, _ = by_group([0] * 10 + [1] * 10, [0] * 10 + [1] * 10)
    assert never.positive_ratio == never.positive_ratio_ci[0] == 0 < never.positive_ratio_ci[1] < 0.4
    for each in by_group([0] * 20, [0] * 10 + [1] * 10):
        assert (each.positive_rate, each.positive_ratio, each.positive_ratio_ci) == (0, None, None)


def test_a_frequency_counts_as_that_many_rows():
    called, groups, counts = [1, 0, 1, 0, 1], [0, 0, 1, 1, 2], [3, 9, 8, 2, 0]
    *weighted, empty = by_group(called, groups, np.array(counts, float), MetricOptions([False, True], frequency=True))
    for one, other in zip(weighted, by_group(np.repeat(called, counts), np.repeat(groups, counts)), strict=True):
        assert one.positive_ratio_ci == pytest.approx(other.positive_ratio_ci)
    assert empty.positive_rate is None


def test_ks_is_the_two_sample_statistic_with_ties_and_weights():
    random = np.random.default_rng(0)
    predicted = random.random(20_000).round(2)
    actual = random.random(20_000) < predicted
    counts = random.integers(0, 4, 20_000)
    scores = Scores(np.arange(20_000), actual.astype(float), predicted, counts.astype(float))
    expected = ks_2samp(*(predicted[rows].repeat(counts[rows]) for rows in (actual, ~actual)), method="asymp").statistic
    assert evaluate(scores, OPTIONS)["ks"] == measure("ks", scores, OPTIONS) == pytest.approx(expected)
    assert evaluate(scores.take(actual), OPTIONS)["ks"] is None
