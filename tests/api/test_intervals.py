"""Conformal intervals, by simulation."""

import numpy as np
import pytest

from tests.service import problem
from tests.simulated import as_rows


def skewed(n, seed):
    """The noise is skewed, and grows with the mean."""
    random = np.random.default_rng(seed)
    x = random.uniform(0, 3, n)
    return {"x": x, "y": (1 + 2 * x) * random.gamma(3, 1 / 3, n)}


@pytest.fixture(scope="module")
def dataset(sqlite_service):
    return sqlite_service.upload(skewed(6000, 0))["id"]


@pytest.mark.parametrize(
    "spec",
    [
        {"penalty": {"l2": 0.01}},
        {"model": {"loss": "gamma"}},
        {"model": {"loss": "huber"}, "target": "log(y)"},
        {"model": {"type": "tree", "max_depth": 4}},
        {"model": {"type": "mlp", "hidden": [4]}, "cv": "none", "split": {"test": 0.5}},
    ],
    ids=["ridge", "gamma", "log target", "tree", "network"],
)
def test_intervals_cover_their_level_in_each_third(sqlite_service, dataset, spec):
    model = sqlite_service.train(dataset, **{"target": "y"} | spec)["id"]
    new = skewed(9000, 1)
    reply = sqlite_service.predict(model, as_rows(new), interval=0.9)
    low, high = np.transpose(reply.get("back_transformed_intervals") or reply["intervals"])
    covered = (low <= new["y"]) & (new["y"] <= high)
    thirds = np.array_split(np.argsort(reply["predictions"]), 3)

    assert reply["interval_method"] == "conformal"
    assert 0.88 <= covered.mean() <= 0.92
    assert min(covered[third].mean() for third in thirds) >= 0.85
    assert (high - low)[thirds[2]].mean() > 2 * (high - low)[thirds[0]].mean()
    assert low.min() >= 0


def test_after_a_time_split_the_errors_are_the_later_rows(sqlite_service):
    random = np.random.default_rng(0)
    t, x = np.arange(2000), random.normal(size=2000)
    table = {"t": t, "x": x, "y": x + random.normal(size=2000) * np.where(t < 1500, 1, 5)}
    model = sqlite_service.train(
        table, target="y", features=["x"], penalty={"l2": 0.01}, split={"test": 0.25, "time": "t"}
    )
    [interval] = sqlite_service.predict(model["id"], [{"x": 0}], interval=0.9)["intervals"]
    assert interval == pytest.approx([-5 * 1.645, 5 * 1.645], rel=0.15)


def test_a_level_needs_enough_rows_and_an_export_keeps_the_intervals(sqlite_service):
    service = sqlite_service
    model = service.train(skewed(39, 0), target="y", model={"loss": "gamma"})["id"]
    copy = service.post("/models/import", **service.get(f"/models/{model}/export"))["id"]
    ours, copied = (service.predict(each, [{"x": 1}], interval=0.95)["intervals"] for each in (model, copy))
    assert ours == copied
    refused = service.http.post("/predict", json={"model": model, "rows": [{"x": 1}], "interval": 0.96})
    assert "up to 0.95" in problem(refused, 422, "option_not_applicable")["detail"]
