"""The additive model on awkward tables: rows that are not independent, weak effects, long tails and heavy weights."""

import numpy as np
import pytest

from app.errors import Invalid
from app.training.models.additive import sizes
from app.web.conditions import conditions
from tests.simulated import take
from tests.stored_table import stored
from tests.training.models.test_additive import ADDITIVE, items_of, pairs_of, predict, uniform, with_model


def codes_of(trained):
    return [each.code for each in trained.report.warnings]


def error_of(trained, truth, p):
    new = uniform(3000, p, truth, seed=99, noise=0)
    return np.mean((predict(trained, new) - new["y"]) ** 2)


def line(a, *_):
    return 2 * a


@pytest.mark.parametrize("counted", [False, True], ids=["copies", "frequency weights"])
@pytest.mark.parametrize("seed", range(2))
def test_copies_are_no_evidence_for_a_wiggle_or_a_pair(fit, seed, counted):
    table = uniform(300, 3, line, seed=seed, noise=1)
    times = np.random.default_rng(seed).integers(1, 12, 300)
    if counted:
        trained = fit(table | {"w": times}, **ADDITIVE, weight="w", weight_type="frequency")
    else:
        trained = fit(take(table, np.repeat(np.arange(300), times)), **ADDITIVE)
    assert pairs_of(trained) == []
    assert trained.report.statistics["edf"] < 10
    assert error_of(trained, line, 3) < 0.04


def test_copies_are_no_evidence_beyond_the_sample(fit, monkeypatch):
    monkeypatch.setattr(sizes, "_MOST_ROWS", 1000)
    trained = fit(take(uniform(300, 3, line, noise=1), np.tile(np.arange(300), 10)), **ADDITIVE)
    assert error_of(trained, line, 3) < 0.04


def test_oversampled_noise_stays_noise(fit):
    distances = []
    for seed in range(4):
        table = uniform(600, 4, line, seed=seed) | {"y": 1 * (np.arange(600) < 60)}
        trained = fit(take(table, np.repeat(np.arange(600), 1 + 8 * table["y"])), **ADDITIVE)
        distances.append(np.abs(predict(trained, table) - 0.5).mean())
    assert np.mean(distances) < 0.05


def test_rows_that_only_coincide_all_count(fit):
    random = np.random.default_rng(0)
    a, b = random.integers(0, 6, (2, 20_000))
    y = random.random(20_000) < np.where((a == 2) & (b == 3), 0.7, 0.5)
    cells, counts = np.unique([a, b, y], axis=1, return_counts=True)
    trained = fit(
        dict(zip(["x0", "x1", "y"], cells, strict=True)) | {"w": counts},
        **ADDITIVE,
        weight="w",
        weight_type="frequency",
    )
    assert pairs_of(trained) == ["x0:x1"]


def stores(seed, within=lambda price: 0, slopes=0):
    """40 stores of 30 rows. `x0` and `x1` belong to the store, and `x2` to the row."""
    random = np.random.default_rng(seed)
    store = np.repeat(np.arange(40), 30)
    area, age = random.uniform(-1, 1, (2, 40))[:, store]
    luck, slope = random.normal(size=(2, 40))[:, store]
    price = random.uniform(-1, 1, 1200)
    y = 2 * area + luck + slopes * slope * price + within(price) + random.normal(0, 0.5, 1200)
    return {"store": np.char.add("s", store.astype(str)), "x0": area, "x1": age, "x2": price, "y": y}


BY_STORE = {
    "cv": {"cv": {"type": "group", "column": "store", "folds": 2}},
    "split": {"split": {"test": 0.1, "group": "store"}},
    "cluster": {"inference": {"cluster": "store"}},
}


@pytest.mark.parametrize(("seed", "way"), list(enumerate(BY_STORE)))
def test_a_group_counts_once_for_what_its_rows_share_and_fully_for_the_rest(fit, seed, way):
    table = stores(seed, within=lambda price: np.sin(5 * price) / 2, slopes=0.5)
    trained = fit(table, **ADDITIVE | BY_STORE[way], features=["x0", "x1", "x2"])
    assert pairs_of(trained) == []
    assert error_of(trained, lambda a, b, c: 2 * a + np.sin(5 * c) / 2, 3) < 0.2
    items = items_of(trained)
    assert items["x0"].edf < 4 < items["x2"].edf
    # A slope from 40 stores is known to 0.27, and from 1,200 independent rows would be to 0.05.
    assert np.subtract(items["x0"].high, items["x0"].low)[1] > 0.8
    assert "field_ignored" not in codes_of(trained)


def test_a_label_that_names_the_groups_keeps_its_effects(fit):
    table = stores(0)
    trained = fit(table, **ADDITIVE | BY_STORE["cluster"], features=["x0", "x2", "store"])
    assert trained.report.metrics.train["mse"] < 1.05 * 0.5**2


def test_a_linear_model_sees_no_bend_in_copies_or_groups(fit):
    for seed in range(3):
        copied = take(uniform(120, 2, line, seed=seed, noise=1), np.tile(np.arange(120), 12))
        assert "nonlinear" not in codes_of(fit(copied, cv="none"))
        assert "nonlinear" not in codes_of(fit(stores(seed), features=["x0", "x1"], **BY_STORE["cv"]))
    assert "nonlinear" in codes_of(fit(stores(0, lambda price: 3 * price**2), features=["x0", "x2"], **BY_STORE["cv"]))


@pytest.mark.parametrize(
    ("truth", "least"),
    [(lambda x: 0.15 * np.sin(4 * x), 0.92), (lambda x: 0.3 * np.sin(4 * x), 0.85), (lambda x: 0.1 * x, 0.92)],
    ids=["wave", "wave that is all but found", "slope"],
)
def test_bands_cover_a_weak_effect(fit, truth, least):
    covered = []
    for seed in range(15):
        table = uniform(300, 2, lambda a, b: truth(a) + b, seed=seed, noise=1)
        item = items_of(fit(table, **ADDITIVE))["x0"]
        true = truth(np.array(item.values)) - truth(table["x0"]).mean()
        covered.append(np.average((item.low <= true) & (true <= item.high), weights=item.share))
    assert np.mean(covered) > least


def test_a_straight_curve_goes_on_for_its_range_again_and_a_bent_one_is_flat(fit):
    trained = fit(uniform(1000, 2, lambda a, b: 3 * a + b**2, noise=0.1), **ADDITIVE)
    far = np.array([-50, -1.5, 1.5, 3, 50])
    np.testing.assert_allclose(predict(trained, {"x0": far, "x1": 0 * far}), [-9, -4.5, 4.5, 9, 9], atol=0.1)
    np.testing.assert_allclose(predict(trained, {"x0": 0 * far, "x1": far}), 1, atol=0.1)
    item = items_of(trained)["x0"]
    assert (item.values[-1], item.share[-1]) == (pytest.approx(3, abs=0.02), 0)
    assert item.high[-1] - item.low[-1] > 1.5 * (item.high[-2] - item.low[-2])


def test_a_few_extreme_inputs_give_no_wild_prediction(fit):
    table = uniform(1000, 6, lambda *x: np.exp(5 + sum(x) / 2), noise=0)
    table["y"] *= np.random.default_rng(1).gamma(100, 1 / 100, 1000)
    trained = fit(table, **ADDITIVE)
    assert trained.report.fit.link == "log"
    extreme = {f"x{index}": np.array([100.0 * (index < 3)]) for index in range(6)}
    assert predict(trained, extreme)[0] < table["y"].max()


def test_one_heavy_weight_leaves_the_other_rows_sane(fit):
    table = {
        "x0": np.array([1.1, 0.4, -0.5, -1, -0.6, 0.8, 0.2, -0.2]),
        "g": np.arange(8.0) % 2,
        "w": np.array([20_000, 2, 1, 0.5, 3, 1, 3, 1]),
        "y": np.array([0, 3, 1, 2, 0, 0, 0, 1]),
    }
    trained = fit(table, **with_model(loss="negative_binomial"), weight="w")
    assert predict(trained, table).max() < 10


def test_an_ordered_label_can_be_monotone(tmp_path):
    random = np.random.default_rng(0)
    grades = ["poor", "fair", "good", "fine", "best"]
    place = random.integers(0, 6, 1200)
    x = random.uniform(-1, 1, 1200)
    y = np.array([0, 2, 1, 3, 4, -5])[place] + x * (place == 3) + random.normal(0, 0.1, 1200)
    table = {"grade": np.array([*grades, None])[place], "x0": x, "y": y}
    with stored(table, tmp_path, types={"grade": grades}) as ordered:
        spec = ADDITIVE | {"monotone": {"grade": "increasing"}}
        trained = ordered.train(spec)
        with pytest.raises(Invalid, match="Only an additive model"):
            ordered.plan(spec | {"model": "boosting"})
    item = items_of(trained)["grade"]
    assert (item.values[:5], pairs_of(trained)) == (grades, ["x0:grade"])
    # The two that are out of order meet in the middle, and a missing grade is free.
    np.testing.assert_allclose(np.subtract(item.effect, item.effect[0]), [0, 1.5, 1.5, 3, 4, -5], atol=0.1)
    assert "never lower for a higher “grade”" in conditions(trained.report)[-1]


@pytest.mark.parametrize(("direction", "warned"), [("increasing", False), ("decreasing", True)])
def test_it_warns_when_a_constraint_has_flattened_its_input(fit, direction, warned):
    trained = fit(uniform(300, 2, line), **ADDITIVE, monotone={"x0": direction, "x1": direction})
    assert [each.column for each in trained.report.warnings if each.code == "flattened"] == ["x0"] * warned
