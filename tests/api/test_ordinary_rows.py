"""What is ordinary in a table is no finding and no warning."""

import numpy as np


def severities(reply, code):
    return [each["severity"] for each in reply["warnings"] if each["code"] == code]


def test_a_value_just_outside_the_training_range_is_a_note_and_a_far_one_a_warning(sqlite_service):
    x = np.linspace(0, 10, 50)
    model = sqlite_service.train(sqlite_service.upload({"x": x, "y": np.sin(x)})["id"], target="y", cv="none")

    def predict(*values):
        return sqlite_service.post("/predict", model=model["id"], rows=[{"x": value} for value in values])

    assert severities(predict(10.5, -1), "extrapolation") == ["note"]
    [warning] = predict(10.5, 5, 30)["warnings"]
    assert (warning["severity"], warning["rows"]) == ("warning", [0, 2])
    assert warning["message"].startswith("Row 2: 'x' is 30")


def test_rows_without_a_target_are_a_warning_only_if_they_have_weight(fit):
    claims = np.arange(60) % 3
    table = {"x": np.arange(60.0), "claims": claims, "one": np.ones(60), "y": np.where(claims, np.arange(60.0), np.nan)}
    for weight, severity in (("claims", "note"), ("one", "warning")):
        report = fit(table, features=["x"], weight=weight, cv="none").report
        assert severities(report.model_dump(), "rows_left_out") == [severity]


def test_a_comparison_in_time_counts_stretches_and_not_rows(sqlite_service):
    random = np.random.default_rng(0)
    # Each input misses the target by an amount that lasts for 50 days.
    y = random.normal(size=1200)
    a, b = y + np.repeat(random.normal(size=(2, 24)), 50, axis=1)
    dataset = sqlite_service.upload({"day": np.arange(1200), "a": a, "b": b, "y": y})["id"]
    spec = {"target": "y", "cv": "none", "split": {"time": "day", "test": 0.5}}
    models = [sqlite_service.train(dataset, features=[name], **spec) for name in "ab"]
    first, second = (
        (y - model["coefficients"][0]["estimate"] - model["coefficients"][1]["estimate"] * x)[600:] ** 2
        for model, x in zip(models, (a, b), strict=True)
    )
    by_stretch = (first - second).reshape(12, 50).mean(axis=1)
    found = sqlite_service.post("/compare", models=[model["id"] for model in models])
    np.testing.assert_allclose(found["std_error"], by_stretch.std(ddof=1) / 12**0.5)
