"""Rating tables multiply out to the prediction, and points are the same in the table, in a reply and in SQL."""

import math

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pyarrow.fs import LocalFileSystem

from app.blocks.source import open_source
from app.errors import Invalid
from app.features.encoding import spell
from app.scoring.cards.card import Card
from app.scoring.cards.items import rating_table, scorecard
from app.scoring.model import Model
from app.scoring.requests.prediction import LoadedModel, Prediction
from app.scoring.scorer import Scorer
from app.scoring.sql_export import export_sql
from app.scoring.validation import check_model
from app.spec.prediction import PredictOptions
from app.spec.reading import ReadOptions, TableLimits
from app.tables.ingest import ingest
from tests.service import as_csv
from tests.stored_table import StoredTable

STEPS = {"type": "additive", "shape": "steps"}
TYPES = {"area": "text", "fuel": "text", "shop": "text", "age": "double precision", "debt": "double precision"}
MODELS = {
    "labels": {"features": ["area", "fuel", "cut(age, 30, 60)"], "penalty": "none"},
    "interaction": {"features": ["area", "fuel", "area:fuel", "age > 40", "fuel:age > 40"], "penalty": "none"},
    "product alone": {"features": ["area:fuel", "debt > 1"], "preprocess": {"missing_indicators": True}},
    "pooled ridge": {"features": ["area", "shop"], "penalty": {"lambda": 0.01}, "preprocess": {"max_levels": 5}},
    "levels": {"features": ["area", "fixed(fuel)", "random(shop)"]},
    "steps": {"features": ["area", "age", "debt", "random(shop)"], "model": STEPS},
    "pair": {"features": ["area", "age", "debt > 1"], "model": STEPS | {"pairs": [["area", "age"]]}},
    "additive conditions": {"features": ["fuel", "age > 40", "debt > 1"], "model": {"type": "additive"}},
}


def policies(n=1500, seed=0):
    """Most rows are in area a, but most exposure is in b. `fuel` and `debt` have gaps, and `age` has none."""
    random = np.random.default_rng(seed)
    area = random.choice(["a", "b", "c"], n, p=[0.5, 0.3, 0.2])
    fuel = random.choice(np.array(["diesel", "petrol", None]), n, p=[0.3, 0.6, 0.1])
    age, debt, shop = random.integers(18, 80, n), random.exponential(size=n).round(2), random.integers(12, size=n)
    years = random.uniform(0.2, 1, n) * np.where(area == "b", 3, 1)
    z = 0.5 * (area == "c") - 0.4 * (fuel == "diesel") + 0.9 * (age <= 30) + 0.7 * (debt > 1) + 0.1 * shop - 1.5
    return {
        "area": area,
        "fuel": fuel,
        "age": age,
        "debt": np.where(random.random(n) < 0.1, None, debt),
        "shop": [f"s{each}" for each in shop],
        "years": years,
        "claims": random.poisson(np.exp(z) * years),
        "bad": (random.logistic(size=n) < z).astype(int),
    }


def applicants():
    """With missing values, new labels, and numbers on every edge."""
    random = np.random.default_rng(1)
    choices = {
        "area": ["a", "b", "c", "new", None],
        "fuel": ["diesel", "petrol", "new", None],
        "shop": [*(f"s{each}" for each in range(12)), "new", None],
        "age": [*range(15, 90, 5), 30.5, None],
        "debt": [0, 0.5, 1, 1.01, 2, 9, None],
    }
    return [{name: own[random.integers(len(own))] for name, own in choices.items()} | {"years": 1} for _ in range(300)]


def answer(model, rows):
    loaded = LoadedModel("mdl", model)
    return Prediction(loaded, PredictOptions(), "rows").answer(loaded.binder.bind_objects(rows, ())).fields


def level_by_hand(name, row, levels):
    column, _, limit = name.partition(" > ")
    value = row[column]
    if value is None:
        return "(missing)"
    if limit:
        return spell(value > float(limit))
    if isinstance(value, str):
        return value if value in levels else "(unseen)" if value == "new" else "(other)"
    return next(level for level in levels if value <= float(level.split(", ")[1][:-1]))


def items_by_hand(table, row):
    """As a reader would find them: one for each input."""
    by_input = {}
    for item in table.items:
        by_input.setdefault(item.input, {})[spell(item.level)] = item
    return [
        own[":".join(level_by_hand(name, row, by_input[name]) for name in inputs.split(":"))]
        for inputs, own in by_input.items()
    ]


def rating_of(trained):
    return rating_table(Card(trained.model), trained.model.card)


def fit_rating(fit, table, **spec):
    return fit(table, target="claims", exposure="years", cv="none", **spec)


@pytest.mark.parametrize("spec", MODELS.values(), ids=MODELS)
def test_a_rating_table_multiplies_out_to_the_prediction(fit, spec):
    trained = fit_rating(fit, policies(), **spec)
    table, rows = rating_of(trained), applicants()
    by_hand = [table.base * math.prod(item.relativity for item in items_by_hand(table, row)) for row in rows]
    assert by_hand == pytest.approx(answer(trained.model, rows)["predictions"], rel=1e-12)
    for name in {item.input for item in table.items}:
        own = [item for item in table.items if item.input == name]
        assert sum(item.share for item in own) == pytest.approx(1)
        assert ":" in name or max(own, key=lambda item: item.share).relativity == 1


@pytest.mark.parametrize("inference", [{}, {"cluster": "group"}])
def test_intervals_are_those_of_a_fit_against_the_levels_of_most_exposure(fit, inference):
    table = policies() | {"group": np.arange(1500) // 3}
    spec = {"features": ["area", "fuel", "area:fuel"], "model": {"loss": "poisson"}, "inference": inference}
    found = {item.term: item for item in rating_of(fit_rating(fit, table, penalty="none", **spec)).items}
    frame = pd.DataFrame(table).fillna({"fuel": "none"})
    area, fuel = "C(area, Treatment('b'))", "C(fuel, Treatment('petrol'))"
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": frame.group}} if inference else {}
    peer = smf.glm(f"claims ~ {area} * {fuel}", frame, family=sm.families.Poisson(), exposure=frame.years).fit(**robust)
    intervals = np.exp(peer.conf_int())
    for ours, theirs in {"area=a": f"{area}[T.a]", "area=c:fuel=diesel": f"{area}[T.c]:{fuel}[T.diesel]"}.items():
        assert [found[ours].low, found[ours].high] == pytest.approx(
            intervals.loc[theirs].tolist(), rel=0.02 if inference else 1e-6
        )
    assert (found["area=b"].low, found["area=b"].high) == (1, 1)
    assert found["area=b"].share == pytest.approx(frame.years[frame.area == "b"].sum() / frame.years.sum())


def test_an_additive_models_intervals_are_close_to_the_linear_models(fit):
    spec = {"features": ["area", "fuel", "cut(age, 30, 60)"]}
    table = policies(10_000)
    linear = rating_of(fit_rating(fit, table, inference={"dispersion": "estimated"}, penalty="none", **spec))
    additive = {item.term: item for item in rating_of(fit_rating(fit, table, model=STEPS, **spec)).items}
    for item in (item for item in linear.items if item.share):
        other = additive[item.term]
        assert math.log(other.high / other.low) == pytest.approx(math.log(item.high / item.low), rel=0.1)


def test_steps_that_are_shrunk_to_a_line_have_intervals_like_the_linear_models(fit):
    random, n = np.random.default_rng(1), 6000
    age, value = random.integers(18, 85, n), random.lognormal(0, 0.7, n).round(2)
    area = random.choice(list("ABCDEF"), n, p=[0.004, 0.2, 0.4, 0.2, 0.1, 0.096])
    bonus, years = random.choice(np.arange(0, 60, 10), n), random.uniform(0.02, 1, n).round(3)
    rate = 0.3 * np.where(age <= 25, 2, 1) * np.exp(-0.015 * bonus) * value**0.3 * np.where(area == "F", 1.5, 1)
    claims = random.poisson(years * rate) * (area != "A")
    paid = random.gamma(2 * claims + 1e-9, 500).round(2)
    table = {"age": age, "value": value, "area": area, "bonus": bonus, "years": years, "claims": paid}

    def widths(**spec):
        items = rating_of(fit_rating(fit, table, **spec)).items
        return {item.level: math.log(item.high / item.low) for item in items if item.input == "bonus" and item.share}

    by_hand = widths(model={"loss": "tweedie"}, features=["cut(age, 25)", "cut(bonus, 20, 30)"], penalty="none")
    assert widths(model=STEPS | {"loss": "tweedie"}) == pytest.approx(by_hand, rel=0.3)


def test_a_cell_that_no_row_fell_in_and_a_penalised_fit_have_no_interval(fit):
    table = policies()
    table["fuel"][table["area"] == "c"] = "petrol"
    items = rating_of(fit_rating(fit, table, features=["area", "fuel", "area:fuel"], penalty="none")).items
    lows = {item.term: item.low for item in items}
    assert lows["area=c:fuel=diesel"] is None
    assert lows["area=a"] > 0
    assert all(item.low is None for item in rating_of(fit_rating(fit, table, **MODELS["pooled ridge"])).items)


@pytest.mark.parametrize("spec", [*MODELS.values(), {"model": {"loss": "hinge"}, "features": ["area"], "cv": "auto"}])
def test_points_agree_in_the_table_the_reply_and_sql(fit, sql_database, spec):
    scale = {"points": 500, "odds": 10, "double": 40}
    trained = fit(policies(), **{"target": "bad", "scorecard": scale, "cv": "none"} | spec)
    model = Model.load(trained.model.model_dump_json())
    check_model(model, 1000)
    table, rows = scorecard(Card(model), model.card), applicants()
    reply = answer(model, rows)
    assert reply["points"] == [table.base + sum(item.points for item in items_by_hand(table, row)) for row in rows]

    sql_database.create("input", TYPES, rows)
    result = sql_database.connection.execute(export_sql(Scorer(model), sql_database.dialect, "input")).fetchall()
    assert [repr(row[-1]) for row in result] == list(map(repr, reply["points"]))

    unrounded = [500 + 40 * math.log2(good / bad / 10) for good, bad in reply["probabilities"]]
    roundings = 1 + len({item.input for item in table.items})
    assert reply["points"] == pytest.approx(unrounded, abs=roundings / 2)


def test_a_scorecard_tells_its_training_rows_and_how_far_rounding_moves_them(fit):
    frame = pd.DataFrame(policies() | {"part": np.where(np.arange(1500) % 4, "fit", "held")})
    split = {"column": "part", "test_values": ["held"]}
    spec = {"target": "bad", "weight": "years", "features": ["area", "shop"], "scorecard": {}, "split": split}
    model = fit(frame[["bad", "years", "area", "shop", "part"]].to_dict("list"), **spec).model
    table = scorecard(Card(model), model.card)
    fitted = frame[frame.part == "fit"]
    in_c = fitted[fitted.area == "c"]
    [item] = (item for item in table.items if item.term == "area=c")
    assert item.share == pytest.approx(in_c.years.sum() / fitted.years.sum())
    assert item.rate == pytest.approx(np.average(in_c.bad, weights=in_c.years))
    reply = answer(model, fitted[["area", "shop"]].to_dict("records"))
    gaps = np.abs(1 / (1 + 50 * 2 ** ((np.array(reply["points"]) - 600) / 20)) - np.array(reply["probabilities"])[:, 1])
    assert [table.rounding.mean, table.rounding.max] == pytest.approx(
        [np.average(gaps, weights=fitted.years), gaps.max()]
    )


@pytest.mark.parametrize(
    ("rare", "common", "spec", "positive"),
    [
        ("bad", "good", {}, "bad"),
        ("written off", "paid", {}, "written off"),
        ("bad", "good", {"positive_class": "good"}, "good"),
        ("bad", "good", {"scorecard": None}, "good"),
        ("No", "Yes", {}, "Yes"),
        (0, 1, {}, 1),
    ],
)
def test_a_scorecard_counts_against_the_rarer_of_two_words(fit, rare, common, spec, positive):
    table = {"grade": ["a"] * 50 + ["b"] * 50, "y": [rare] * 5 + [common] * 70 + [rare] * 25}
    trained = fit(table, **{"scorecard": {}, "cv": "none"} | spec)
    reply = answer(trained.model, [{"grade": "a"}])
    assert trained.report.spec.positive_class == positive
    assert reply["probabilities"][0][1] == pytest.approx(0.1 if positive == rare else 0.9)


@pytest.mark.parametrize("model", ["auto", "additive"])
def test_a_scorecard_leads_to_steps(store, model):
    plan = store(policies()).plan({"target": "bad", "model": model, "scorecard": {}})
    assert [(each.spec.model.type, each.spec.model.shape) for each in plan.candidates] == [("additive", "steps")]


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({}, "shape"),
        ({"model": {"type": "additive", "shape": "curves"}}, "shape"),
        ({"model": "tree"}, "shape"),
        ({"features": ["area:age"]}, "area:age"),
        ({"features": ["words(shop)"]}, "words"),
        ({"features": ["area"], "offset": "years"}, "offset"),
        ({"features": ["fuel"], "target": "area"}, "two classes"),
        ({"features": ["fuel"], "target": "years"}, "two classes"),
    ],
)
def test_a_spec_that_can_give_no_scorecard_is_refused_before_training(store, spec, named):
    with pytest.raises(Invalid, match=named) as refusal:
        store(policies(100)).plan({"target": "bad", "scorecard": {}} | spec)
    assert refusal.value.field == "scorecard"


@pytest.mark.parametrize("spec", [{"target": "bad", "scorecard": {}}, {"target": "claims", "exposure": "years"}])
def test_streamed_rows_give_the_same_table(tmp_path, spec):
    source, path = tmp_path / "source", tmp_path / "table.parquet"
    source.write_text(as_csv(policies()))
    profile = ingest(source, path, ReadOptions(), TableLimits(), lambda *_: None)
    pq.write_table(pq.read_table(path), path, row_group_size=400)
    spec = spec | {"features": ["area", "age", "debt"], "model": STEPS, "cv": "none", "where": "fuel != 'diesel'"}

    def items(streamed):
        with open_source(LocalFileSystem(), str(path), threads=2, streamed=streamed) as rows:
            model = StoredTable(rows, profile).train(spec).model
        table = (scorecard if model.points else rating_table)(Card(model), model.card)
        return pd.DataFrame(table.model_dump()["items"])

    pd.testing.assert_frame_equal(items(streamed=True), items(streamed=False), rtol=1e-3)


def test_a_scorecard_that_leaves_out_a_date_does_not_advise_auto(fit):
    table = policies(200) | {"opened": (np.datetime64("2020-01-01") + np.arange(200)).astype(str)}
    report = fit(table, target="bad", model="auto", scorecard={}, cv="none").report
    [message] = (each.message for each in report.warnings if each.column == "opened")
    assert "`features`" in message and "auto" not in message


def test_an_import_whose_points_do_not_fit_is_refused(fit):
    stored = fit(policies(200), target="bad", features=["area"], scorecard={}).model.model_dump()
    stored["card"]["points"]["cells"].pop()
    with pytest.raises(Invalid, match="cells"):
        check_model(Model.model_validate(stored), 1000)


def test_a_scorecard_of_no_inputs_is_its_base(fit):
    model = fit({"y": [0] * 90 + [1] * 10}, features=[], scorecard={}).model
    table = scorecard(Card(model), model.card)
    assert (table.base, table.items) == (round(600 + 20 * math.log2(9 / 50)), [])
    assert table.rounding.max == pytest.approx(abs(0.1 - 1 / (1 + 50 * 2 ** ((table.base - 600) / 20))), rel=1e-3)
