"""An additive model in steps, on tables whose truth is known."""

import numpy as np
import pytest

from app.compute.steps.round_numbers import round_date, round_number
from app.scoring.effects.additive import additive_items
from app.scoring.scorer import Scorer
from app.training.models.additive import sizes

N = 2000


def steps(**model):
    return {"model": {"type": "additive", "shape": "steps", **model}, "cv": "none"}


def items_of(trained):
    return {item.term: item for item in additive_items(trained.model, 0.95)}


def predict(trained, **columns):
    columns = {name: np.asarray(values, float) for name, values in columns.items()}
    return Scorer(trained.model).predict(columns, len(next(iter(columns.values())))).predicted


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("low", "high", "edge"),
    [
        (25, 26, 25),
        (23.7, 31.2, 30),
        (0.3, 0.4, 0.3),
        (-3, 8, 0),
        (-27, -21, -25),
        (-1, 0, -1),
        (41_000, 58_000, 50_000),
        (1.23e-9, 1.31e-9, 1.3e-9),
        (float(np.float32(0.3)), float(np.float32(0.4)), 0.35),
        (1.7e12 + 1, 1.7e12 + 2, 1.7e12 + 1),
    ],
)
def test_an_edge_is_the_roundest_number_between_two_values(low, high, edge):
    assert round_number(low, high) == edge


@pytest.mark.parametrize(
    ("low", "high", "edge"),
    [
        ("2020-11-05", "2021-02-10", "2020-12-31"),
        ("2021-02-10", "2021-03-04", "2021-02-28"),
        ("1961-03-04", "1961-03-05", "1961-03-04"),
        ("2021-02-10T09:20", "2021-03-04T00:10", "2021-03-01T00:00"),
        ("2021-02-10T09:20", "2021-02-10T10:10", "2021-02-10T10:00"),
    ],
)
def test_a_date_is_parted_where_a_period_ends(low, high, edge):
    days = np.array([low, high, edge], "M8[ms]").astype(np.int64) / 86_400_000
    assert round_date(*days[:2], whole_days="T" not in low) == days[2]


@pytest.mark.parametrize("sampled", [False, True])
def test_it_finds_the_true_edges_and_no_others(fit, random, monkeypatch, sampled):
    if sampled:
        monkeypatch.setattr(sizes, "_MOST_ROWS", N // 2)
    age, income, ratio = random.integers(18, 81, N), random.lognormal(10.5, 0.6, N), random.integers(0, 11, N) / 10
    ratio[:200] = np.nan
    y = 2.0 * (age <= 25) + (age > 65) + (income > 50_000) + np.where(np.isnan(ratio), 3, ratio > 0.3)
    table = {"age": age, "income": income, "ratio": ratio, "noise": random.normal(size=N)}
    trained = fit(table | {"y": y + random.normal(0, 0.3, N)}, **steps())
    assert {term: item.values for term, item in items_of(trained).items()} == {
        "age": ["(-inf, 25]", "(25, 65]", "(65, inf)"],
        "income": ["(-inf, 50000]", "(50000, inf)"],
        "ratio": ["(-inf, 0.3]", "(0.3, inf)", "(missing)"],
    }
    assert items_of(trained)["ratio"].share == pytest.approx([np.mean(ratio <= 0.3), np.mean(ratio > 0.3), 0.1])
    assert np.abs(predict(trained, **table) - y).max() < 0.1


@pytest.mark.parametrize("most", [2, 8, 12])
def test_a_line_gets_the_most_steps_and_is_level_within_and_beyond_them(fit, random, most):
    x = random.lognormal(0, 0.5, N)
    trained = fit({"x": x, "y": x + random.normal(0, 0.01, N)}, **steps(max_steps=most, loss="squared"))
    item = items_of(trained)["x"]
    assert len(item.values) == len(np.unique(predict(trained, x=[*x, -1e9, 1e9]))) == most
    assert min(item.share) * N > 19.5
    assert all(float(f"{edge:.3g}") == edge for edge in trained.model.predictor.edges[0])


def test_a_monotone_input_has_only_steps_that_go_its_way(fit, random):
    x, against = random.uniform(0, 10, (2, N))
    table = {"x": x, "against": against, "y": x / 2 + np.sin(2 * x) - against + random.normal(0, 0.5, N)}
    trained = fit(table, **steps(), monotone={"x": "increasing", "against": "increasing"})
    rises = np.diff(items_of(trained)["x"].effect)
    assert len(rises) > 2 and rises.min() > 0.01
    assert np.ptp(predict(trained, x=[5] * 11, against=range(11))) < 0.2
    assert [each.column for each in trained.report.warnings if each.code == "flattened"] == ["against"]


def test_pairs_come_only_when_asked_for_and_bring_their_own_edges(fit, random):
    a, b = random.uniform(-1, 1, (2, N))
    table = {"a": a, "b": b, "y": np.sign(a) * np.sign(b) + random.normal(0, 0.3, N)}
    assert "a:b" not in items_of(fit(table, **steps()))
    trained = fit(table, **steps(pairs=[["a", "b"]]))
    assert predict(trained, a=[-0.5, -0.5, 0.5], b=[-0.5, 0.5, 0.5]) == pytest.approx([1, -1, 1], abs=0.15)


@pytest.mark.parametrize("loss", ["poisson", "negative_binomial", "tweedie"])
def test_rates_allow_for_exposure(fit, random, loss):
    age = random.integers(18, 81, N)
    # The claims jump at 50 too, but only because the exposure does.
    years = np.where(age > 50, 20, 5) * random.uniform(0.5, 1, N)
    table = {"age": age, "years": years, "y": random.poisson(years * np.where(age <= 25, 3, 1))}
    item = items_of(fit(table, **steps(loss=loss), exposure="years"))["age"]
    assert item.values == ["(-inf, 25]", "(25, inf)"]
    assert np.exp(item.effect[0] - item.effect[1]) == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_rule_without_exceptions_gets_its_edge(fit, random, loss):
    x = random.integers(0, 100, 600)
    y = x > 42 if loss == "logistic" else random.poisson(5 * (x > 42))
    assert 42 in fit({"x": x, "y": y}, **steps(loss=loss)).model.predictor.edges[0]


def test_edges_follow_the_weights(fit, random):
    x, heavy = random.integers(0, 50, N), np.arange(N) % 2 == 0
    table = {"x": x, "w": np.where(heavy, 1, 1e-4), "y": (x > np.where(heavy, 10, 40)) + random.normal(0, 0.2, N)}
    assert predict(fit(table, **steps(), weight="w"), x=[10, 11, 40, 41]) == pytest.approx([0, 1, 1, 1], abs=0.05)


def test_several_classes_share_their_edges(fit, random):
    x = random.integers(0, 100, N)
    y = np.where(random.random(N) < 0.7, np.searchsorted([20, 70], x), random.integers(0, 3, N))
    trained = fit({"x": x, "y": np.array(list("abc"))[y]}, **steps())
    edges = set(trained.model.predictor.edges[0])
    assert edges >= {20, 70} and len(edges) <= 3
    truth = 0.1 + 0.7 * np.eye(3)
    assert predict(trained, x=[20, 21, 71]) == pytest.approx(truth, abs=0.05)


def test_steps_work_beside_random_levels(fit, random):
    x, shop = random.integers(0, 100, N), random.integers(0, 40, N)
    table = {"x": x, "shop": shop, "y": (x > 30) + random.normal(size=40)[shop] + random.normal(0, 0.3, N)}
    item = items_of(fit(table, **steps(), features=["x", "random(shop)"]))["x"]
    assert item.values == ["(-inf, 30]", "(30, inf)"]
    assert np.diff(item.effect) == pytest.approx(1, abs=0.05)


def test_noise_scores_as_chance_in_folds_that_choose_their_own_edges(fit, random):
    table = {f"x{index}": random.normal(size=300) for index in range(10)} | {"y": random.normal(size=300)}
    metrics = fit(table, model=steps()["model"], cv={"folds": 3}).report.metrics
    assert 0.99 < metrics.cv["mse"] / metrics.baseline["mse"] < 1.05


def test_a_gap_that_training_never_met_falls_in_the_step_of_the_middle_row(fit, random):
    late = random.poisson(0.3, N)
    table = {"late": late, "y": (late > 0) + random.normal(0, 0.3, N)}
    assert predict(fit(table, **steps()), late=[np.nan]) == pytest.approx([0], abs=0.05)
    by_mean = fit(table, **steps(), preprocess={"missing": "mean"})
    assert predict(by_mean, late=[np.nan]) == pytest.approx([1], abs=0.05)


@pytest.mark.parametrize("kind", [{}, {"type": "auto"}])
def test_the_shape_settles_an_open_kind(fit, random, kind):
    x = random.normal(size=200)
    report = fit({"x": x, "y": x + random.normal(size=200)}, model=kind | {"shape": "steps"}, cv="none").report
    assert (report.kind, report.spec.model.shape, report.spec.model.pairs) == ("additive", "steps", 0)
    assert "field_ignored" not in {each.code for each in report.warnings}
