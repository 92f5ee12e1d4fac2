"""What a reader needs beside an analysis's figures, and advice that is not yet followed."""

import numpy as np
import pytest

from tests.service import CHURN


def test_drift_says_what_changed_and_names_a_file_that_is_gone(sqlite_service):
    x = np.arange(1, 201)
    days = np.datetime64("2024-01-01") + x
    before = {"x": x, "day": days, "plan": ["a", "b", "c", "c"] * 50, "y": x % 7}
    model = sqlite_service.train(before, target="y", features=["x", "month(day)", "plan"], cv="none")
    later = sqlite_service.upload({"x": [150] * 40, "day": days[:40], "plan": ["a"] * 40}, name="later.csv")
    analysis = sqlite_service.post(f"/models/{model['id']}/analyses", type="drift", dataset=later["id"])
    sqlite_service.http.delete(f"/datasets/{later['id']}")
    result = sqlite_service.get(f"/analyses/{analysis['id']}")["result"]
    assert result["dataset_name"] == "later.csv"
    assert {one["name"]: tuple(one["largest_change"].values()) for one in result["inputs"]} == {
        "x": ("above 140", pytest.approx(0.3), 1),
        "day": ("up to 2024-02-10", pytest.approx(0.2), 1),
        "plan": ("a", 0.25, 1),
    }


def test_segments_have_an_overall_row(sqlite_service):
    model = sqlite_service.train(CHURN, target="churned")
    result = sqlite_service.post(f"/models/{model['id']}/analyses", type="segments", by="plan")["result"]
    overall = result["overall"]
    assert overall["metrics"]["log_loss"] == pytest.approx(model["metrics"]["cv"]["log_loss"])
    assert overall["mean_actual"] == pytest.approx(CHURN.read_text().count("yes") / 1000)
    assert overall["positive_ratio"] is None


@pytest.mark.parametrize(("threshold", "advised"), [(0.5, True), ("f1", False), (0.02, False)])
def test_a_threshold_that_is_set_is_not_advised(sqlite_service, threshold, advised):
    table = {"x": np.arange(500) % 97, "y": np.arange(500) % 40 == 0}
    warnings = sqlite_service.train(table, target="y", threshold=threshold)["warnings"]
    (message,) = (one["message"] for one in warnings if one["code"] == "imbalanced")
    assert ("`threshold`" in message) == advised
