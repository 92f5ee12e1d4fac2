"""A segment's gap between actual and predicted is judged fairly where the event is rare."""

import numpy as np
import pytest

from app.analyses.segments import segments
from app.compute.metrics.scores import Scores
from app.compute.metrics.summary import MetricOptions
from app.features.frame import Labels


@pytest.mark.parametrize("options", [MetricOptions([0, 1]), MetricOptions(deviance_power=1)], ids=["classes", "counts"])
def test_a_right_model_is_within_two_errors_in_most_segments(options):
    random = np.random.default_rng(0)
    rows = np.arange(8000)
    predicted = random.uniform(0.01, 0.04, len(rows))
    actual = (random.random(len(rows)) < predicted) * 1.0
    found = segments(Scores(rows, actual, predicted), (rows % 20) * 1.0, options, dates=False)
    assert [one.std_error for one in found] == pytest.approx([(0.025 / 400) ** 0.5] * 20, rel=0.4)
    found = segments(Scores(rows, actual, predicted), Labels(rows % 200, list(range(200))), options, dates=False)
    assert np.mean([abs(one.mean_actual - one.mean_predicted) > 2 * one.std_error for one in found]) < 0.05
