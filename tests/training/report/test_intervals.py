"""How often intervals hold the truth, counted on fresh rows of simulated tables."""

import numpy as np
import pytest
from scipy.stats import poisson

from app.errors import Invalid
from app.scoring.requests.prediction import LoadedModel, Prediction
from app.spec.prediction import PredictOptions
from tests.simulated import as_rows, take


def predict(trained, table, **options):
    loaded = LoadedModel("model", trained.model)
    prediction = Prediction(loaded, PredictOptions(**{"interval": 0.9} | options), "rows")
    fields = prediction.answer(loaded.binder.bind_objects(as_rows(table), ())).fields
    codes = [notice.code for notice in prediction.warnings.notices()]
    return {name: np.array(values) for name, values in fields.items()} | prediction.head() | {"codes": codes}


def covered(reply, y):
    low, high = reply["intervals"].T
    return (low <= y) & (y <= high)


def width(reply):
    return np.diff(reply["intervals"])[:, 0]


def growing(random, n):
    size = np.sort(random.uniform(1, 100, n))
    return {"size": size, "y": 10 * size * random.gamma(9, 1 / 9, n)}


def shrinking(random, n):
    size = np.sort(random.uniform(1, 100, n))
    return {"size": size, "y": size + random.normal(size=n) * (110 - size) / 5}


def two_groups(random, n):
    size = np.sort(random.integers(0, 2, n))
    return {"size": size, "y": 5 * size + random.normal(size=n) * (1 + 3 * size)}


def heavy_tails(random, n):
    size = np.sort(random.normal(size=n))
    return {"size": size, "y": 3 * size + random.standard_t(1.5, n)}


def even(random, n):
    size = np.sort(random.uniform(1, 100, n))
    return {"size": size, "other": random.normal(size=n), "y": 10 * size + random.normal(0, 5, n)}


@pytest.mark.parametrize("draw", [growing, shrinking, two_groups, heavy_tails])
def test_the_default_holds_its_level_for_small_and_large_predictions(fit, draw):
    thirds = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        trained = fit(draw(random, 500))
        fresh = draw(random, 3000)
        reply = predict(trained, fresh)
        assert (reply["interval_method"], "unequal_spread" in reply["codes"]) == ("conformal", False)
        thirds.append(covered(reply, fresh["y"]).reshape(3, -1).mean(axis=1))
    assert np.mean(thirds, axis=0) == pytest.approx([0.9] * 3, abs=0.03)


def test_ordinary_errors_keep_exact_intervals_and_no_warning(fit):
    for seed in range(8):
        reply = predict(fit(even(np.random.default_rng(seed), 30 * 2**seed)), {"size": [50], "other": [0]})
        assert (reply["interval_method"], reply["codes"]) == ("exact", [])


@pytest.mark.parametrize(
    ("spec", "options"), [({"cv": "none"}, {}), ({}, {"interval_method": "exact"}), ({}, {"interval": 0.999})]
)
def test_exact_intervals_that_are_in_doubt_come_with_a_warning(fit, spec, options):
    reply = predict(fit(growing(np.random.default_rng(0), 300), **spec), {"size": [50]}, **options)
    assert (reply["interval_method"], reply["codes"]) == ("exact", ["unequal_spread"])


def test_either_method_can_be_asked_for_where_the_model_has_it(fit):
    table, row = even(np.random.default_rng(0), 2000), {"size": [50], "other": [0]}
    trained = fit(table)
    conformal = predict(trained, row, interval_method="conformal")
    assert conformal["interval_method"] == "conformal"
    assert width(conformal) == pytest.approx(width(predict(trained, row)), rel=0.15)
    with pytest.raises(Invalid, match="Only least squares"):
        predict(fit(table, penalty={"l2": 0.1}), row, interval_method="exact")
    with pytest.raises(Invalid, match="need held-out errors"):
        predict(fit(table, cv="none"), row, interval_method="conformal")


def test_a_counts_width_follows_its_mean(fit):
    random = np.random.default_rng(0)
    years = np.exp(random.uniform(-2, 4, 800))
    table = {"x": random.random(800), "years": years, "y": random.poisson(2 * years)}
    trained = fit(table, exposure="years", model={"loss": "poisson"})
    means = np.array([1, 10, 83, 400])
    reply = predict(trained, {"x": [0.5] * 4, "years": means / 2})
    low, high = poisson.interval(0.9, means)
    assert width(reply) == pytest.approx(high - low, rel=0.25)
    assert reply["intervals"][0, 0] == 0


def test_amounts_that_are_mostly_zero_have_zero_in_every_interval(fit):
    random = np.random.default_rng(0)
    risk = random.uniform(-1, 1, 3000)
    trained = fit(
        {"risk": risk, "y": random.gamma(2 * random.poisson(np.exp(risk - 1)), 500)}, model={"loss": "tweedie"}
    )
    assert not predict(trained, {"risk": risk})["intervals"][:, 0].any()


@pytest.mark.parametrize("kind", ["linear", "additive"])
@pytest.mark.parametrize("share_missing", [0, 0.15])
def test_a_row_without_its_main_input_gets_an_interval_that_allows_for_it(fit, kind, share_missing):
    random = np.random.default_rng(0)
    table, fresh = even(random, 800), even(random, 1500)
    table["size"] = np.where(random.random(800) < share_missing, None, table["size"])
    trained = fit(table, model=kind)
    whole = predict(trained, fresh)
    without_main = predict(trained, fresh | {"size": np.full(1500, None)})
    assert 0.85 <= covered(without_main, fresh["y"]).mean() <= 0.97
    assert 0.86 <= covered(whole, fresh["y"]).mean() <= 0.94
    without_other = predict(trained, fresh | {"other": np.full(1500, None)})
    assert np.median(width(without_other) / width(whole)) < 1.25


def test_a_new_level_gets_an_interval_that_allows_for_the_spread_of_the_levels(fit):
    random = np.random.default_rng(0)
    shop = random.integers(60, size=2000)
    trained = fit(
        {"shop": np.char.add("s", shop.astype(str)), "y": random.normal(0, 10, 60)[shop] + random.normal(size=2000)}
    )
    new, known = width(predict(trained, {"shop": ["new", "s1"]}))
    assert (new, known) == pytest.approx((2 * 1.645 * 10, 2 * 1.645), rel=0.25)


def test_a_blank_that_means_none_does_not_widen_the_interval(fit):
    random = np.random.default_rng(0)
    offer = random.choice(["", "small", "large"], 900)
    trained = fit({"offer": offer, "y": 10 * (offer == "small") + 30 * (offer == "large") + random.normal(size=900)})
    assert width(predict(trained, {"offer": ["", "small"]})) == pytest.approx([2 * 1.645] * 2, rel=0.1)


@pytest.mark.parametrize("refit", [True, False])
def test_a_forecast_lies_within_its_own_interval(fit, refit):
    random = np.random.default_rng(0)
    day, heat = np.arange(560), random.normal(size=560)
    table = {"day": day, "heat": heat, "y": 100 + 5 * heat + 25 * (day > 380) + random.normal(0, 3, 560)}
    split = {"test": 0.25, "time": "day", "refit": refit}
    future = take(table, slice(500, None))
    reply = predict(fit(take(table, slice(500)), features=["day", "heat"], model="additive", split=split), future)
    assert covered(reply, reply["predictions"]).all()
    assert covered(reply, future["y"]).mean() >= 0.85


def test_a_target_without_noise_has_intervals_of_no_width(fit):
    x = np.arange(300) % 3
    reply = predict(fit({"x": x, "y": 2.5 * x}, model="tree", task="regression"), {"x": [0, 1, 2]})
    assert reply["intervals"] == pytest.approx(np.repeat([[0], [2.5], [5]], 2, axis=1))


def test_a_date_in_a_warning_is_a_date(fit):
    days = np.datetime64("2022-01-01") + np.arange(41)
    loaded = LoadedModel("model", fit({"day": days, "y": np.sqrt(np.arange(41))}, features=["day"]).model)
    prediction = Prediction(loaded, PredictOptions(), "rows")
    prediction.answer(loaded.binder.bind_objects([{"day": "2023-04-01"}, {"day": None}], ()))
    outside, filled = (notice.message for notice in sorted(prediction.warnings.notices(), key=lambda each: each.code))
    assert "is 2023-04-01, outside the training range of 2022-01-01 to 2022-02-10" in outside
    assert "the training mean, 2022-01-21" in filled


@pytest.mark.parametrize(("n_complete", "severity"), [(0, "warning"), (30, "note")])
def test_a_filled_input_is_a_warning_where_many_of_the_rows_have_one(fit, n_complete, severity):
    loaded = LoadedModel("model", fit(growing(np.random.default_rng(0), 50)).model)
    prediction = Prediction(loaded, PredictOptions(), "rows")
    prediction.answer(loaded.binder.bind_objects([{"size": None}, *[{"size": 50}] * n_complete], ()))
    assert [(each.code, each.severity) for each in prediction.warnings.notices()] == [("imputed", severity)]
