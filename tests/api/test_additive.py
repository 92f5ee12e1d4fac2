"""An additive model as its user reads, explains, exports and compares it."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from tests.exported_sql import assert_equals_prediction
from tests.service import as_csv, ok, problem
from tests.simulated import as_rows, messy, take

FEATURES = ["a", "log(b)", "colour", "day", "a * b"]
PAIRS = [["a", "colour"], ["log(b)", "a"], ["day", "colour"]]
SQL_TYPES = {"a": "double precision", "b": "double precision", "colour": "text", "day": "date"}
NEW = messy(80, seed=1)
NEW["colour"][0] = "teal"
NEW["day"][1:3] = np.array(["2019-05-01", "2031-01-01"], "M8[D]")
NEW["b"][3:5] = 1e-9, 1e6
LINKS = {"identity": lambda z: z[0], "log": lambda z: np.exp(z[0]), "logit": lambda z: expit(z[0]), "softmax": softmax}


@pytest.fixture(scope="module", params=["regression", "positive", "binary", "multiclass"])
def model(request, sqlite_service):
    spec = {"target": "y", "features": FEATURES, "model": {"type": "additive", "pairs": PAIRS}, "cv": {"folds": 2}}
    return sqlite_service.train(messy(600, task=request.param), **spec)


def feature_of(row, name):
    if name == "log(b)":
        return np.log(row["b"])
    if name == "a * b":
        return None if row["a"] is None else row["a"] * row["b"]
    return row[name]


def days(date):
    return (np.datetime64(date) - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


def weights_on(kind, values, value):
    if kind == "categorical" or value is None:
        return np.array(
            [each == ("(missing)" if kind == "categorical" and value is None else value) for each in values]
        )
    as_number = days if kind == "datetime" else float
    knots = [as_number(each) for each in values if each is not None]
    return np.array([np.interp(as_number(value), knots, unit[: len(knots)]) for unit in np.eye(len(values))])


def by_hand(effects, row, class_=None):
    total = 0
    for item in (each for each in effects["items"] if each["class"] == class_):
        sides = [item["values"]] if len(item["axes"]) == 1 else item["values"]
        table = np.array(item["effect"])
        for name, kind, values in zip(item["axes"], item["types"], sides, strict=True):
            table = weights_on(kind, values, feature_of(row, name)) @ table
        if item["trend"] is not None:
            day = days(row["day"])
            table += item["trend"] * (day - np.clip(day, days(item["values"][0]), days(item["values"][-1])))
        total += table
    return total


def assert_tables_give_the_prediction(service, model, rows):
    effects = service.get(f"/models/{model['id']}/effects")
    classes = model["classes"] if effects["link"] == "softmax" else [None]
    reply = service.predict(model["id"], rows)
    expected = np.array(reply.get("probabilities") or reply["predictions"])
    found = [
        LINKS[effects["link"]](np.add(effects["base"], [by_hand(effects, row, label) for label in classes]))
        for row in rows
    ]
    np.testing.assert_allclose(found, expected[:, 1] if effects["link"] == "logit" else expected, rtol=1e-9, atol=1e-9)
    importances = [item["importance"] for item in effects["items"]]
    assert importances == sorted(importances, reverse=True)
    return effects


def test_reading_the_tables_by_hand_gives_the_prediction(sqlite_service, model):
    effects = assert_tables_give_the_prediction(sqlite_service, model, as_rows(NEW))
    assert effects["link"] == model["fit"]["link"]
    assert {item["term"] for item in effects["items"]} == {effect["term"] for effect in model["effects"]}
    assert {*FEATURES, "a:colour", "a:log(b)", "day:colour"} == {effect["term"] for effect in model["effects"]}
    assert all(np.all(np.less_equal(item["low"], item["high"])) for item in effects["items"])


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_a_linear_model_has_such_tables_too(sqlite_service, task):
    table = messy(600, task=task)
    features = ["a", "b", "colour", "a:b", "b:colour", "day"]
    model = sqlite_service.train(table, target="y", features=features, preprocess={"missing_indicators": True})
    complete = np.flatnonzero([value is not None for value in table["a"]])
    effects = assert_tables_give_the_prediction(sqlite_service, model, as_rows(take(table, complete[:50])))
    line = next(item for item in effects["items"] if item["term"] == "b")
    assert line["importance"] == pytest.approx(
        abs(np.diff(line["effect"]) / np.diff(line["values"]))[0] * np.abs(table["b"] - table["b"].mean()).mean()
    )
    sqlite_service.http.delete(f"/datasets/{model['dataset']}").raise_for_status()
    assert {item["importance"] for item in sqlite_service.get(f"/models/{model['id']}/effects")["items"]} == {None}


def test_a_model_that_is_no_sum_has_no_effects(sqlite_service):
    model = sqlite_service.train(messy(), target="y", features=["b"], model="boosting", cv="none")
    assert (
        "'additive'"
        in problem(sqlite_service.http.get(f"/models/{model['id']}/effects"), 404, "not_recorded")["detail"]
    )


def test_an_explanation_sums_to_the_score(sqlite_service, model):
    effects = sqlite_service.get(f"/models/{model['id']}/effects")
    rows = as_rows(NEW)
    for row, each in zip(rows, sqlite_service.predict(model["id"], rows, explain=True)["explanations"], strict=True):
        assert sum(each["contributions"].values()) == pytest.approx(by_hand(effects, row, each.get("class")), abs=1e-9)
        assert each["base"] in np.atleast_1d(effects["base"])


def test_exported_sql_equals_the_prediction(sqlite_service, model, sql_database):
    result = sql_database.run_export(sqlite_service, model["id"], SQL_TYPES, as_rows(NEW))
    assert_equals_prediction(result, sqlite_service.predict(model["id"], as_rows(NEW)))


def test_a_missing_value_that_was_learned_needs_no_warning(sqlite_service, model):
    row = {"a": None, "b": 1, "colour": "red", "day": "2024-05-01"}
    reply = sqlite_service.predict(model["id"], [row, row | {"a": 1000}])
    assert {(warning["code"], *warning["rows"]) for warning in reply["warnings"]} == {("extrapolation", 1)}


def test_an_import_has_the_same_tables_and_a_damaged_one_is_refused(sqlite_service, model):
    export = sqlite_service.get(f"/models/{model['id']}/export")
    imported = ok(sqlite_service.http.post("/models/import", json=export), 201)
    assert sqlite_service.get(f"/models/{imported['id']}/effects") == sqlite_service.get(
        f"/models/{model['id']}/effects"
    )
    export["model"]["predictor"]["effects"][0]["effect"][0].pop()
    assert "nodes" in problem(sqlite_service.http.post("/models/import", json=export), 422, "invalid_model")["detail"]


def test_its_stored_spec_gives_the_same_model(sqlite_service, model):
    again = sqlite_service.post("/models", **model["spec"])
    assert (again["effects"], again["metrics"], again["warnings"]) == (
        model["effects"],
        model["metrics"],
        model["warnings"],
    )


def test_one_upload_trains_it_and_one_comparison_says_what_it_costs(sqlite_service):
    file = as_csv({name: column for name, column in messy(600).items() if name in ("a", "b", "y")})
    additive, boosting = (
        ok(sqlite_service.http.post("/models", files={"file": file}, data={"target": "y", "model": kind}), 201)
        for kind in ("additive", "boosting")
    )
    assert (additive["kind"], boosting["kind"]) == ("additive", "boosting")
    rival = sqlite_service.post("/models", **boosting["spec"] | {"dataset": additive["dataset"]})
    assert sqlite_service.post("/compare", models=[additive["id"], rival["id"]])["better"] == additive["id"]
    [[low, high]] = sqlite_service.predict(additive["id"], [{"a": 5, "b": 2}], interval=0.9)["intervals"]
    assert 1.5 < high - low < 3


@pytest.mark.parametrize(
    "analysis",
    [
        {"type": "learning_curve", "fractions": [0.05, 1]},
        {"type": "complexity_curve", "values": [0, 1]},
        {"type": "permutation_importance"},
        {"type": "marginal_effects"},
    ],
    ids=lambda analysis: analysis["type"],
)
@pytest.mark.parametrize("model", ["positive"], indirect=True)
def test_analyses_work(sqlite_service, model, analysis):
    assert sqlite_service.post(f"/models/{model['id']}/analyses", **analysis)["status"] == "ready"
