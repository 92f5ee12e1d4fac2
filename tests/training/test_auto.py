"""`model: auto` chooses terms, a loss and a kind, keeps what it is given, and says what it chose."""

import numpy as np
import pytest

from app.errors import Invalid


def notes(report, code):
    return [warning.message for warning in report.warnings if warning.code == code]


def line(seed=0, n=120):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n)
    return {"x": x, "y": 20 + 2 * x + rng.normal(size=n)}


def wave(n=200):
    rng = np.random.default_rng(1)
    x, z = rng.uniform(-3, 3, (2, n))
    return {"x": x, "z": z, "y": x + np.sin(2 * x) + rng.normal(0, 0.3, n)}


def times(step, count, start="2021-01-04T00:00"):
    return np.datetime64(start) + np.arange(count) * np.timedelta64(step, "h")


def test_a_straight_line_comes_back_linear_with_errors(fit):
    report = fit(line(), model="auto").report
    slope = report.coefficients[1]
    assert (report.kind, report.loss, report.spec.model.type) == ("linear", "squared", "linear")
    assert slope.estimate == pytest.approx(2, abs=3 * slope.std_error)
    assert [warning.code for warning in report.warnings] == ["model_chosen"]


def test_a_curve_gets_the_additive_model_and_the_note_has_the_runner_up(store):
    stored = store(wave())
    trained = stored.train({"target": "y", "model": "auto"})
    report = trained.report
    linear = stored.train({"target": "y"}).report
    [note] = notes(report, "model_chosen")
    assert report.kind == "additive"
    assert f"{linear.metrics.cv['mse']:.4g} of the runner-up, a linear model" in note
    assert [each.params["model.type"] for each in trained.cv.candidates] == ["linear", "additive"]
    again = stored.train(report.spec.model_dump())
    assert again.scores["train"].predicted == pytest.approx(trained.scores["train"].predicted)
    assert again.report.metrics.cv["mse"] == pytest.approx(report.metrics.cv["mse"])
    assert not notes(again.report, "model_chosen")


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_counts_and_amounts_get_a_log_link_and_errors_that_allow_for_their_spread(store, loss):
    rng = np.random.default_rng(2)
    a, b = rng.uniform(-1, 1, (2, 400))
    amounts = np.exp(2 + a + b) * rng.gamma(8, 1 / 8, 400)
    stored = store({"a": a, "b": b, "y": rng.poisson(amounts) if loss == "poisson" else amounts})
    report = stored.train({"target": "y", "model": "auto"}).report
    assert (report.kind, report.loss) == ("linear", loss)
    assert report.coefficients[1].estimate == pytest.approx(1, abs=0.15)
    assert report.coefficients[1].std_error > 0.028
    again = stored.train(report.spec.model_dump()).report
    assert again.coefficients[1].std_error == pytest.approx(report.coefficients[1].std_error)


def test_hourly_demand_is_read_from_a_timestamp_that_also_orders_the_split(fit):
    hours = np.arange(24 * 42)
    weekend = hours // 24 % 7 >= 5
    demand = 100 + 60 * np.sin(hours * np.pi / 12) - 40 * weekend + np.random.default_rng(3).normal(0, 8, len(hours))
    report = fit({"at": times(1, len(hours)), "y": demand}, model="auto", split={"test": 0.2, "time": "at"}).report
    assert report.spec.features == ["at", "weekday(at)", "hour(at)"]
    assert report.metrics.test["r2"] > 0.95
    assert not notes(report, "column_skipped")


@pytest.mark.parametrize(
    ("step", "count", "parts"),
    [
        (1, 30, []),
        (1, 100, ["hour"]),
        (24, 200, ["weekday"]),
        (24, 800, ["month", "weekday"]),
        (24 * 7, 120, ["month"]),
        (24 * 365, 40, []),
    ],
)
def test_a_date_gives_the_parts_that_its_span_and_steps_support(store, step, count, parts):
    plan = store({"sold on": times(step, count), "y": np.sin(np.arange(count))}).plan({"target": "y", "model": "auto"})
    assert plan.request.features == ["sold on", *(f"{part}(sold on)" for part in parts)]


def test_the_span_is_that_of_the_rows_kept_and_a_formula_can_take_a_date_away(store):
    stored = store({"day": times(24, 800), "x": np.arange(800) % 11, "y": np.sin(np.arange(800))})
    narrowed = stored.plan({"target": "y", "model": "auto", "where": "year(day) == 2021"})
    assert narrowed.request.features == ["day", "weekday(day)", "x"]
    assert stored.plan({"formula": "y ~ . - day", "model": "auto"}).request.features == ["x"]


def reviews(n=300):
    rng = np.random.default_rng(4)
    liked = rng.random(n) < 0.5
    filler = ["the", "hotel", "room", "was", "and", "staff", "our", "stay", "very", "quite", "breakfast", "view"]
    verdicts = np.where(liked, rng.choice(["lovely", "superb"], n), rng.choice(["filthy", "awful"], n))
    texts = [" ".join([*rng.choice(filler, 9), verdict]) for verdict in verdicts]
    return {"review": texts, "nights": rng.integers(1, 9, n), "y": liked ^ (rng.random(n) < 0.05)}


def test_reviews_use_their_text(fit):
    report = fit(reviews(), model="auto").report
    assert report.spec.features == ["words(review)", "nights"]
    assert report.metrics.cv["auc"] > 0.9
    assert "'words(review)'" in notes(report, "model_chosen")[0]


def test_a_linear_model_points_to_auto_once(fit):
    table = wave(300) | {"day": times(24, 300), "review": reviews()["review"]}
    report = fit(table).report
    [pointing] = [warning for warning in report.warnings if "'auto'" in warning.message]
    assert pointing.column == "review"
    assert len(notes(report, "column_skipped")) == 2
    assert "'auto'" in notes(fit(wave(300)).report, "nonlinear")[0]


@pytest.mark.parametrize(
    ("given", "kind", "named"),
    [
        ({"monotone": {"x": "increasing"}}, "additive", "`monotone`"),
        ({"model": {"type": "auto", "pairs": 0}}, "additive", "`model.pairs`"),
        ({"penalty": {"type": "ridge", "lambda": 0.1}}, "linear", "`penalty`"),
        ({"inference": {"covariance": "hc1"}}, "linear", "`inference.covariance`"),
        ({"tune": {"grid": {"preprocess.degree": [1, 2]}}}, "linear", "`preprocess.degree`"),
        ({"features": ["x", "x:z"]}, "linear", "does not take this request"),
        ({"model": {"type": "auto", "loss": "quantile"}}, "linear", "does not take this request"),
    ],
)
def test_a_field_that_one_kind_takes_decides_for_it(fit, given, kind, named):
    report = fit(wave(60), **{"model": "auto", "cv": "none"} | given).report
    assert report.kind == report.spec.model.type == kind
    assert named in notes(report, "model_chosen")[0]
    assert not notes(report, "field_ignored")


def test_given_features_and_a_given_loss_are_kept(fit):
    table = line() | {"day": times(24, 120)}
    spec = fit(table, features=["x"], model={"type": "auto", "loss": "huber"}).report.spec
    assert (spec.features, spec.model.loss) == (["x"], "huber")


def test_each_fold_is_scored_by_what_the_other_folds_prefer(store):
    """Between a line and a log link that it is hard to tell from, so that the folds disagree."""
    rng = np.random.default_rng(10)
    x = rng.uniform(0, 1, 100)
    stored = store({"x": x, "y": np.exp(2 + x) + rng.normal(0, 2.5, 100)})
    request = {"target": "y", "inference": {"covariance": "hc1"}}
    trained = stored.train(request | {"model": "auto"})
    folds_of = {loss: stored.train(request | {"model": {"loss": loss}}).cv.folds for loss in ("squared", "gamma")}
    chosen = [fold.selected.get("model.loss", "squared") for fold in trained.cv.folds]
    assert set(chosen) == {"squared", "gamma"}
    errors = [folds_of[loss][fold].metrics["mse"] for fold, loss in enumerate(chosen)]
    assert trained.report.metrics.cv["mse"] == pytest.approx(np.mean(errors))
    assert not notes(trained.report, "cv_optimistic")


def test_with_two_folds_the_score_is_still_that_of_a_rival_that_wins_both(fit):
    table = wave(600)
    table["y"] += np.random.default_rng(7).normal(0, 1.5, 600)
    trained = fit(table, model="auto", cv={"folds": 2})
    assert trained.report.kind == "additive"
    assert [fold.selected["model.type"] for fold in trained.cv.folds] == ["additive", "additive"]


def test_separated_classes_get_their_ridge_before_the_comparison(fit):
    x = np.random.default_rng(5).normal(size=(2, 80))
    trained = fit({"a": x[0], "b": x[1], "y": x[0] + x[1] > 0}, model="auto")
    assert "penalty.lambda" in trained.cv.candidates[0].params
    assert bool(notes(trained.report, "penalty_added")) == (trained.report.kind == "linear")


def test_with_too_few_rows_for_each_input_the_lasso_stands_in_for_curves(fit):
    rng = np.random.default_rng(6)
    x = rng.normal(size=(60, 50))
    table = {f"x{index}": values for index, values in enumerate(x)} | {"y": 3 * x[0] + rng.normal(size=50)}
    report = fit(table, model="auto").report
    assert report.spec.penalty.type == "lasso"
    assert not notes(report, "penalty_added")


def test_a_few_rows_get_a_line(fit):
    assert "too few" in notes(fit(line(n=12), model="auto").report, "model_chosen")[0]


def test_a_grid_cannot_hold_auto(fit):
    with pytest.raises(Invalid, match="cannot hold 'auto'"):
        fit(line(), tune={"grid": {"model": ["auto", "tree"]}})
