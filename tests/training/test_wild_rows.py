"""One wild held-out row does not decide what tuning chooses."""

import numpy as np
import pytest


def table(n, noise, wild=1e5):
    """`z` says nothing, and has a mistyped cell."""
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, n))
    z[2] = wild
    other = {f"other{index}": random.normal(size=n) for index in range(2)}
    return {"x": x, "z": z, **other, "y": x + noise * random.normal(size=n), "part": np.arange(n) % 2}


def wild_rows(report):
    return next((each.rows for each in report.warnings if each.code == "wild_row"), None)


FEATURES = {"features": ["x", "z", "other0", "other1"]}


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"penalty": "ridge", "tune": {"metric": "r2"}},
        {"penalty": "ridge", "tune": {"metric": "mae"}},
        {"penalty": {"type": "ridge", "search": "coarse"}, "tune": {"metric": "rmse"}},
        {"penalty": "ridge", "cv": {"folds": 2}},
        {"penalty": "ridge", "cv": {"repeats": 3}},
        {"penalty": "ridge", "split": {"column": "part", "validation_values": [0]}},
        {"penalty": "none", "tune": {"grid": {"preprocess.degree": [0, 1]}}},
        {"penalty": "none", "tune": {"grid": {"preprocess.degree": [0, 1]}}, "cv": "loo"},
    ],
    ids=str,
)
def test_the_signal_is_kept(fit, spec):
    report = fit(table(30, 0.05), **FEATURES, **spec).report
    assert report.metrics.train["r2"] > 0.99
    assert wild_rows(report) == [2]


@pytest.mark.parametrize(("n", "target", "search"), [(200, "y", "full"), (5000, "y", "full"), (200, "y > 0", "coarse")])
def test_so_is_a_weak_one(fit, n, target, search):
    def slope(cell):
        spec = {"penalty": {"type": "ridge", "search": search}, "cv": {"nested": False}}
        return fit(table(n, 1.2, cell), **FEATURES, **spec, target=target).report.coefficients[1].estimate

    # One sign of the cell happens to push a class the right way.
    assert [slope(1e5), slope(-1e5)] == pytest.approx([slope(0)] * 2, rel=0.15)


def test_the_other_folds_of_a_nested_run_keep_it_too_and_the_score_still_counts_the_row(fit):
    trained = fit(table(100, 0.05), **FEATURES, penalty="ridge")
    scores = sorted(fold.metrics["r2"] for fold in trained.cv.folds)
    assert trained.cv.nested
    assert scores[0] < 0 and scores[1] > 0.99


@pytest.mark.parametrize("cell", [1e4, -1e4])
def test_a_mistyped_target_among_the_validation_rows_does_not_decide(fit, cell):
    columns = table(200, 0.05, wild=0)
    columns["y"][4] = cell
    report = fit(columns, **FEATURES, penalty="ridge", split={"column": "part", "validation_values": [0]}).report
    assert report.coefficients[1].estimate == pytest.approx(1, abs=0.02)


def test_a_heavy_tailed_target_and_a_wrong_label_are_left_to_count(fit):
    columns = table(300, 0.05, wild=0)
    heavy = columns | {"y": np.exp(2.5 * table(300, 1)["y"])}
    assert wild_rows(fit(heavy, **FEATURES, penalty="ridge").report) is None
    mislabelled = columns | {"y": (columns["y"] > 0) ^ (columns["x"] == columns["x"].max())}
    assert wild_rows(fit(mislabelled, **FEATURES, penalty={"type": "ridge", "search": "coarse"}).report) is None


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_a_prediction_that_overflows_at_every_lambda_stops_no_search(fit, loss):
    def slope(cell):
        columns = table(150, 0, cell)
        columns["y"] = np.random.default_rng(1).poisson(np.exp(1 + columns["x"]))
        spec = {"model": {"loss": loss}, "penalty": {"type": "ridge", "search": "coarse"}}
        return fit(columns, features=["x", "z"], **spec).report.coefficients[1].estimate

    assert [slope(1e12), slope(-1e12)] == pytest.approx([1, 1], abs=0.1)
