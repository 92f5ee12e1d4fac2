"""What a grid or `penalty: auto` chooses, and that the order of a grid has no say in it."""

import numpy as np
import pytest

from tests.simulated import numeric, take

UNNESTED = {"penalty": "none", "cv": {"nested": False}}


def with_gaps(seed):
    table = numeric(200, 3, seed=seed)
    return table | {"x2": np.where(np.arange(200) % 5 < 2, None, table["x2"])}


def estimates(trained):
    return [each.estimate for each in trained.report.coefficients]


@pytest.mark.parametrize("policies", [["mean", "drop"], ["drop", "mean"]])
def test_the_winner_of_a_grid_over_missing_is_fitted_on_its_own_rows(fit, policies):
    table = with_gaps(0)
    spoiled = table | {"y": np.where(np.arange(200) % 5 < 2, -table["y"], table["y"])}
    for columns, winner, n_rows in ((table, "mean", 200), (spoiled, "drop", 120)):
        trained = fit(columns, penalty="none", tune={"grid": {"preprocess.missing": policies}})
        assert (trained.report.selected, trained.report.fit.n_rows) == ({"preprocess.missing": winner}, n_rows)
        assert estimates(trained) == pytest.approx(estimates(fit(columns, preprocess={"missing": winner})))
        assert [each.params["preprocess.missing"] for each in trained.cv.candidates] == policies
        assert "cv_optimistic" in [notice.code for notice in trained.report.warnings]
        assert estimates(fit(columns, **trained.report.spec.model_dump())) == estimates(trained)


@pytest.mark.parametrize("resampling", [{"split": {"test": 0.2, "validation": 0.2}}, {"cv": "loo"}, {"cv": "none"}])
def test_candidates_that_drop_different_rows_take_any_resampling(fit, resampling):
    grid = {"features": [["x0", "x1"], ["x0", "x2"]]}
    trained = fit(with_gaps(1), preprocess={"missing": "drop"}, tune={"grid": grid}, **resampling)
    assert trained.report.selected == {"features": ["x0", "x1"]}
    assert sum(len(trained.scores[on].rows) for on in trained.scores if on != "cv") == 200


@pytest.mark.parametrize(
    ("metric", "model", "path", "values"),
    [
        ("quantile", {"quantile": 0.9}, "model.loss", ["squared", "quantile"]),
        ("quantile", {"loss": "quantile"}, "model.quantile", [0.2, 0.7]),
        ("huber", {}, "model.loss", ["squared", "huber"]),
        ("deviance", {}, "model.loss", ["poisson", "gamma"]),
    ],
)
def test_a_metrics_parameters_do_not_come_from_the_order_of_a_grid(fit, metric, model, path, values):
    table = numeric(100, 2)
    table["y"] = np.exp(table["y"] / 2)
    forward, backward = (
        fit(table, **UNNESTED, model=model, tune={"metric": metric, "grid": {path: order}}).cv.candidates
        for order in (values, values[::-1])
    )
    assert [each.mean for each in forward] == pytest.approx([each.mean for each in backward[::-1]])


def test_a_fold_that_alone_is_separated_gets_a_ridge_tuned_on_its_own_rows(fit):
    x = np.linspace(-3, 3, 60)
    table = {"x": x, "y": (x > 0) ^ (np.arange(60) == 20)}
    trained = fit(table, cv="interleaved")
    assert estimates(trained) == pytest.approx(estimates(fit(table, cv="none", penalty="none")))
    [warning] = [notice for notice in trained.report.warnings if notice.code != "leakage"]
    assert (warning.code, "fold 0, which got a ridge" in warning.message) == ("separation", True)
    assert [(fold.separated, fold.converged) for fold in trained.cv.folds] == [(True, True)] + [(False, True)] * 4

    held_out = np.arange(60) % 5 == 0
    ridge = fit(take(table, ~held_out), cv="none", penalty="ridge")
    intercept, slope = estimates(ridge)
    assert trained.scores["cv"].log_odds[held_out] == pytest.approx(intercept + slope * x[held_out], rel=1e-2)
    assert fit(table, **trained.report.spec.model_dump()).report.metrics == trained.report.metrics


@pytest.mark.parametrize("refit", [False, True])
def test_a_level_that_separates_only_the_refit_gets_the_ridge_too(fit, refit):
    random = np.random.default_rng(0)
    rows = np.arange(200)
    table = {"t": rows, "g": np.where(rows == 199, "new", np.where(rows % 2, "a", "b")), "y": random.random(200) < 0.5}
    report = fit(table, features=["g"], split={"test": 0.2, "time": "t", "refit": refit}).report
    assert report.spec.penalty.type == ("ridge" if refit else "none")
    assert ("penalty_added" in [notice.code for notice in report.warnings]) == refit
