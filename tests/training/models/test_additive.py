"""The additive model on tables whose truth is known."""

import numpy as np
import pytest

from app.errors import Invalid
from app.scoring.effects.additive import additive_items
from app.scoring.scorer import Scorer
from app.training.models.additive import sizes
from tests.simulated import FEATURES, messy, numeric, take

ADDITIVE = {"target": "y", "model": "additive", "cv": "none"}


def with_model(**settings):
    return ADDITIVE | {"model": {"type": "additive", **settings}}


def uniform(n, p, truth, *, seed=0, noise=0.3):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (p, n))
    return {f"x{index}": column for index, column in enumerate(x)} | {"y": truth(*x) + random.normal(0, noise, n)}


def predict(trained, table):
    return Scorer(trained.model).predict(table, len(table["x0"])).predicted


def items_of(trained):
    return {item.term: item for item in additive_items(trained.model, 0.95)}


def pairs_of(trained):
    return [effect.term for effect in trained.report.effects if len(effect.axes) == 2]


def shapes(x0, x1, x2, x3, *_):
    return np.sin(4 * x0) + (x1 > 0.2) + 2 * x2 * x3


def test_it_finds_curves_a_step_and_the_one_pair(fit):
    trained = fit(uniform(3000, 6, shapes), **ADDITIVE)
    new = uniform(3000, 6, shapes, seed=1, noise=0)
    assert np.mean((predict(trained, new) - new["y"]) ** 2) < 0.1 * 0.3**2
    assert pairs_of(trained) == ["x2:x3"]
    assert [effect.term for effect in trained.report.effects[:3]] in (["x0", "x1", "x2:x3"], ["x0", "x2:x3", "x1"])
    assert trained.report.effects[0].importance == pytest.approx(np.abs(np.sin(4 * new["x0"])).mean(), rel=0.05)
    assert trained.report.coefficients == []


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_noise_gives_no_pair_flat_curves_and_a_chance_score(fit, seed, binary):
    report = fit(numeric(1000, 8, seed=seed, signal=0, binary=binary), target="y", model="additive").report
    assert [effect.term for effect in report.effects if len(effect.axes) == 2] == []
    # In standard errors of one slope, by which an unpenalised line is off on average.
    assert np.mean([effect.importance for effect in report.effects]) < 0.8 * (1 + binary) / np.sqrt(1000)
    name = "log_loss" if binary else "mse"
    assert report.metrics.cv[name] == pytest.approx(report.metrics.baseline[name], rel=0.015)


def test_curves_alone_seldom_yield_a_pair(fit):
    tables = (uniform(300, 6, lambda a, b, c, *_: a + np.sin(4 * b) + c**2, seed=seed) for seed in range(8))
    assert sum(bool(pairs_of(fit(table, **ADDITIVE))) for table in tables) <= 1


def test_a_pair_is_found_although_copies_of_its_inputs_could_stand_in_for_it(fit):
    table = uniform(600, 2, lambda a, b: a + b + 0.4 * a * b)
    random = np.random.default_rng(1)
    table |= {f"x{index}": table[f"x{index % 2}"] + random.normal(0, 0.02, 600) for index in range(2, 8)}
    assert len(pairs_of(fit(table, **ADDITIVE))) in (1, 2)


@pytest.mark.parametrize(("n", "binary"), [(40, False), (100, True), (2000, False), (2000, True)])
def test_on_a_linear_truth_it_is_no_worse_than_the_linear_model(fit, n, binary):
    new = numeric(5000, 5, seed=99, binary=binary)

    def loss(model, seed):
        p = predict(fit(numeric(n, 5, seed=seed, binary=binary), **ADDITIVE | {"model": model}), new)
        return -np.log(np.where(new["y"], p, 1 - p)).mean() if binary else np.mean((p - new["y"]) ** 2)

    additive, linear = (np.mean([loss(model, seed) for seed in range(3)]) for model in ("additive", "linear"))
    assert additive < linear * (1.01 if n > 100 else 1.06)


def test_bands_cover_the_true_curves_near_their_level(fit):
    truths = {"x0": lambda x: np.sin(3 * x), "x1": lambda x: x**2, "x2": lambda x: np.abs(x) ** 0.5 + x}
    covered = []
    for seed in range(12):
        table = uniform(500, 3, lambda *x: sum(f(own) for f, own in zip(truths.values(), x, strict=True)), seed=seed)
        for name, item in items_of(fit(table, **with_model(pairs=0))).items():
            truth = truths[name](np.array(item.values)) - truths[name](table[name]).mean()
            covered.append(np.average((item.low <= truth) & (truth <= item.high), weights=item.share))
    assert 0.91 < np.mean(covered) < 0.99


@pytest.mark.parametrize(
    ("link", "truth"), [("log", lambda a, b: np.exp(2 + a + b)), ("identity", lambda a, b: 5 + a + b)]
)
def test_the_link_is_chosen_on_held_out_error(fit, link, truth):
    report = fit(uniform(2000, 2, truth, noise=0.1), target="y", model="additive", cv={"folds": 2}).report
    assert (report.fit.link, report.spec.model.loss) == (link, None)
    assert report.metrics.cv["rmse"] < 0.12


def test_a_pair_holds_nothing_that_a_curve_could(fit):
    table = uniform(2000, 2, lambda a, b: np.exp(2 * a + b) * a - 3)
    table["x1"] = table["x1"] + table["x0"]
    items = items_of(fit(table, **ADDITIVE))
    weighted = np.multiply(items["x0:x1"].effect, items["x0:x1"].share)
    assert np.abs(weighted).sum() > 0.05
    np.testing.assert_allclose([*weighted.sum(axis=0), *weighted.sum(axis=1)], 0, atol=1e-9)
    assert np.dot(items["x0"].effect, items["x0"].share) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("pairs", "found"), [(0, []), (1, ["x0:x1"]), ("auto", ["x0:x1", "x2:x3"]), ([["X3", "x0"]], ["x0:x3"])]
)
def test_pairs_can_be_limited_or_listed(fit, pairs, found):
    assert pairs_of(fit(uniform(1000, 4, lambda a, b, c, d: 2 * a * b + c * d), **with_model(pairs=pairs))) == found


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("model", [{"type": "additive", "pairs": [["x0", "x1"], ["x0", "x2"]]}, "additive", "boosting"])
def test_monotone_holds_at_every_value_of_the_other_inputs(fit, model, binary):
    table = uniform(1500, 3, lambda a, b, c: a + np.sin(6 * a) / 2 + 2 * a * b - c + c**2 + a * c)
    if binary:
        table["y"] = 1 * (table["y"] > 0)
    monotone = {"x0": "increasing", "x2": "decreasing"}
    trained = fit(table, target="y", model=model, monotone=monotone, cv="none")
    side = np.linspace(-1.2, 1.2, 41)
    grid = dict(zip(["x0", "x1", "x2"], np.reshape(np.meshgrid(side, side, side, indexing="ij"), (3, -1)), strict=True))
    predicted = predict(trained, grid).reshape(41, 41, 41)
    assert np.diff(predicted, axis=0).min() >= 0 >= np.diff(predicted, axis=2).max()
    assert np.corrcoef(predict(trained, table), table["y"])[0, 1] > 0.7
    if model != "boosting":
        assert pairs_of(trained)
        assert np.diff(items_of(trained)["x0"].effect).min() >= 0


def test_a_monotone_fit_is_the_best_one_and_not_a_clipped_one(fit):
    table = uniform(3000, 1, lambda a: -np.abs(a), noise=0.05)
    trained = fit(table, **ADDITIVE, monotone={"x0": "increasing"})
    # From this point on, the best rising curve is level at the mean of what is left.
    turn = 1 - np.sqrt(2)
    np.testing.assert_allclose(predict(trained, {"x0": np.array([-0.8, 0, 0.9])}), [-0.8, turn, turn], atol=0.02)


def test_a_missing_value_has_its_own_effect(fit):
    table = uniform(1000, 2, lambda a, b: a + b)
    table["y"][:200] += 3 - table["x0"][:200]
    table["x0"] = np.array([None] * 200 + list(table["x0"][200:]))
    trained = fit(table, **ADDITIVE)
    np.testing.assert_allclose(predict(trained, {"x0": np.array([np.nan, 0]), "x1": np.zeros(2)}), [3, 0], atol=0.1)
    item = items_of(trained)["x0"]
    assert (item.values[-1], item.share[-1]) == (None, pytest.approx(0.2))


def test_beyond_its_range_a_curve_is_flat_and_a_dates_goes_on(fit):
    table = uniform(400, 1, lambda a: a**2)
    table["y"] += np.arange(400) / 100
    table["day"] = np.datetime64("2024-01-01") + np.arange(400)
    trained = fit(table, **ADDITIVE, features=["x0", "day"])
    last = table["day"].astype(float)[-1]
    predicted = predict(trained, {"x0": np.array([1, 50, 1.0]), "day": last + np.array([0, 0, 100])})
    assert predicted[1] == predicted[0]
    assert predicted[2] - predicted[0] == pytest.approx(1, abs=0.05)
    assert items_of(trained)["day"].values[0] == "2024-01-01"


def test_exposure_gives_rates_and_weights_count(fit):
    random = np.random.default_rng(0)
    x, exposure = random.uniform(-1, 1, 4000), random.uniform(0.5, 20, 4000)
    ignored = np.arange(4000) % 2
    y = np.where(ignored, 500, random.poisson(exposure * np.exp(x**2)))
    trained = fit({"x0": x, "e": exposure, "w": 1 - ignored, "y": y}, **ADDITIVE, exposure="e", weight="w")
    rates = predict(trained, {"x0": np.array([0, 0.8]), "e": np.ones(2)})
    assert trained.report.loss == "poisson"
    np.testing.assert_allclose(rates, np.exp([0, 0.64]), rtol=0.05)


def test_frequency_weights_are_repeated_rows_and_relative_ones_have_no_size(fit):
    table = uniform(300, 1, lambda a: np.sin(3 * a)) | {"w": np.tile([1, 3], 150)}

    def band(table, **weighting):
        item = items_of(fit(table, **ADDITIVE, features=["x0"], **weighting))["x0"]
        return np.array([item.low, item.high])

    repeated = take(table, np.repeat(np.arange(300), table["w"]))
    np.testing.assert_allclose(band(table, weight="w", weight_type="frequency"), band(repeated), atol=1e-3)
    np.testing.assert_allclose(band(table, weight="w"), band(table, weight="1000 * w"), atol=1e-3)


@pytest.mark.parametrize("loss", ["huber", "log_cosh"])
def test_a_robust_loss_ignores_outliers(fit, loss):
    table = uniform(1000, 1, lambda a: 100 * a**2, noise=3)
    table["y"][::50] += 1e5
    trained = fit(table, **with_model(loss=loss))
    np.testing.assert_allclose(predict(trained, {"x0": np.array([0, 0.7])}), [0, 49], atol=1.5)


@pytest.mark.parametrize(
    ("task", "loss"),
    [
        ("counts", "negative_binomial"),
        ("positive", "gamma"),
        ("positive", "tweedie"),
        ("shares", "binomial"),
        ("binary", "focal"),
        ("binary", "exponential"),
        ("multiclass", "exponential"),
        ("multiclass", "logistic"),
    ],
)
def test_each_smooth_loss_does_as_well_as_in_a_linear_model(fit, task, loss):
    table = messy(800, task=task)
    additive, linear = (
        fit(table, target="y", features=FEATURES, model={"type": kind, "loss": loss}, cv={"folds": 3}).report
        for kind in ("additive", "linear")
    )
    name = "log_loss" if additive.classes else "mse"
    assert additive.fit.converged
    assert additive.metrics.cv[name] < 1.03 * linear.metrics.cv[name]


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_units_of_the_target_and_the_inputs_do_not_matter(fit, scale):
    table = uniform(600, 4, shapes)
    scaled = {name: column * scale for name, column in table.items()}
    np.testing.assert_allclose(
        predict(fit(scaled, **ADDITIVE), scaled) / scale, predict(fit(table, **ADDITIVE), table), atol=1e-3
    )


@pytest.mark.parametrize(
    "table",
    [
        {"x0": np.arange(50.0), "y": 3 * np.arange(50.0) - 7},
        {"x0": np.ones(50), "y": np.arange(50.0)},
        {"x0": np.arange(3.0), "y": np.array([1.5, 2.5, 7])},
        {"x0": np.arange(50.0), "y": np.full(50, 2.5)},
        {"x0": np.arange(50.0), "y": 1 * (np.arange(50) > 20)},
    ],
    ids=["exact", "constant input", "three rows", "constant target", "separated"],
)
def test_a_degenerate_table_still_gives_a_model(fit, table):
    trained = fit(table, target="y", features=["x0"], model="additive")
    assert trained.report.fit.converged
    assert np.mean((predict(trained, table) - table["y"]) ** 2) <= table["y"].var() * 1.001 + 1e-12


def test_beyond_the_sample_the_coefficients_come_from_all_rows(fit, monkeypatch):
    table = uniform(20_000, 4, lambda a, b, c, d: a + b**2 + c * d, noise=1)
    new = uniform(2000, 4, lambda a, b, c, d: a + b**2 + c * d, noise=0, seed=1)
    monkeypatch.setattr(sizes, "_MOST_ROWS", 2000)
    trained = fit(table, **ADDITIVE)
    assert trained.report.fit.converged
    # A fit to 2,000 rows alone is wrong by about 0.02.
    assert np.mean((predict(trained, new) - new["y"]) ** 2) < 0.005
    item = items_of(trained)["x0"]
    # The first and last knots are the line's reach.
    assert (item.values[1], item.values[-2]) == pytest.approx((table["x0"].min(), table["x0"].max()))
    assert np.dot(item.values, item.share) == pytest.approx(table["x0"].mean())


@pytest.mark.parametrize(
    ("asked", "field", "way_out"),
    [
        (with_model(loss="quantile"), "model.loss", "'huber'"),
        ({"solver": "adam"}, "solver", "linear model"),
        ({"penalty": {"lambda": 0.1}}, "penalty", "linear model"),
        ({"penalty": "lasso"}, "penalty", "linear model"),
        ({"features": ["a:b"]}, "features", "`model.pairs`"),
        ({"preprocess": {"degree": 2}}, "preprocess.degree", "Leave out"),
        (with_model(pairs=[["a", "a"]]), "model.pairs", "two features"),
        (with_model(pairs=[["a", "w"]]), "model.pairs", "no column 'w'"),
        ({"monotone": {"colour": "increasing"}}, "monotone", "for numbers"),
        ({"monotone": {"w": "increasing"}}, "monotone", "not a feature"),
        ({"monotone": {"a": "increasing"}, "features": ["a", "a / b"]}, "monotone", "in no expression"),
        ({"monotone": {"a": "increasing"}, "target": "shop"}, "monotone", "two classes"),
        ({"monotone": {"a": "increasing"}, "model": "linear"}, "monotone", "'additive' or 'boosting'"),
    ],
)
def test_what_it_cannot_take_is_refused_with_a_way_out(store, asked, field, way_out):
    with pytest.raises(Invalid) as refused:
        store(messy()).plan(ADDITIVE | {"features": FEATURES} | asked)
    assert (refused.value.field, way_out in refused.value.detail) == (field, True), refused.value.detail


@pytest.mark.parametrize("binary", [False, True])
def test_a_linear_model_says_which_inputs_bend(fit, binary):
    table = uniform(1500, 4, lambda a, b, c, d: a + 2 * b**2 + np.sin(5 * c) - 0.6)
    if binary:
        table["y"] = 1 * (table["y"] > 0)
    [warning] = [each for each in fit(table, target="y").report.warnings if each.code == "nonlinear"]
    assert sorted(warning.columns) == ["x1", "x2"]
    assert "'additive'" in warning.message


@pytest.mark.parametrize(
    ("truth", "asked"),
    [(lambda a, b: a - b, {}), (lambda a, b: a + 0.15 * b**2, {}), (lambda a, b: b**2, {"preprocess": {"degree": 2}})],
    ids=["straight", "a bend worth 2%", "a bend that it has"],
)
def test_a_linear_model_is_quiet_where_curves_would_gain_little(fit, truth, asked):
    assert fit(uniform(2000, 2, truth), target="y", **asked).report.warnings == []
