"""A model in steps as its user reads, serves and exports it."""

import numpy as np
import pytest

from tests.exported_sql import assert_equals_prediction
from tests.service import ok, problem

SQL_TYPES = {"ratio": "double precision", "day": "date", "at": "timestamp", "plan": "text"}
ON_THE_EDGES = {"ratio": 0.3, "day": "2020-12-31", "at": "2024-03-02T12:00:00", "plan": "a"}
CHANGES = [
    {},
    {"ratio": 0.30001},
    {"ratio": None},
    {"ratio": -1e6},
    {"day": "2021-01-01"},
    {"day": "2050-01-01"},
    {"at": "2024-03-02T12:00:01"},
    {"ratio": 0.4, "plan": "b"},
]
ROWS = [ON_THE_EDGES | change for change in CHANGES]
TRUTH = [0, 1, 3, 0, 2, 2, -2, 5]


@pytest.fixture(scope="module")
def model(sqlite_service):
    random, n = np.random.default_rng(0), 1500
    ratio = np.where(random.random(n) < 0.1, np.nan, random.integers(0, 11, n) / 10)
    day = np.datetime64("2019-06-01") + random.integers(0, 1000, n)
    at = np.datetime64("2024-03-01T00:00:00") + 3600 * random.integers(0, 60, n)
    plan = random.choice(["a", "b"], n)
    y = np.where(np.isnan(ratio), 3, (ratio > 0.3) * np.where(plan == "b", 5, 1))
    y += 2 * (day > np.datetime64("2020-12-31")) - 2 * (at > np.datetime64("2024-03-02T12"))
    table = {"ratio": ratio, "day": day, "at": at, "plan": plan, "y": y + random.normal(0, 0.3, n)}
    spec = {"type": "additive", "shape": "steps", "max_steps": 2, "pairs": [["ratio", "plan"]]}
    return sqlite_service.train(table, target="y", features=list(SQL_TYPES), model=spec, cv="none")["id"]


def test_steps_are_named_as_by_cut_and_include_their_upper_edges(sqlite_service, model):
    values = {item["term"]: item["values"] for item in sqlite_service.get(f"/models/{model}/effects")["items"]}
    assert values["ratio"] == ["(-inf, 0.3]", "(0.3, inf)", "(missing)"]
    assert values["ratio:plan"] == [values["ratio"], ["a", "b"]]
    assert values["day"] == ["(-inf, 2020-12-31]", "(2020-12-31, inf)"]
    assert values["at"] == ["(-inf, 2024-03-02T12:00:00]", "(2024-03-02T12:00:00, inf)"]
    reply = sqlite_service.predict(model, ROWS, explain=True)
    assert reply["predictions"] == pytest.approx(TRUTH, abs=0.15)
    explained = [each["base"] + sum(each["contributions"].values()) for each in reply["explanations"]]
    assert explained == pytest.approx(reply["predictions"])


def test_exported_sql_equals_the_prediction(sqlite_service, model, sql_database):
    result = sql_database.run_export(sqlite_service, model, SQL_TYPES, ROWS)
    assert_equals_prediction(result, sqlite_service.predict(model, ROWS))


def test_an_import_predicts_alike_and_one_with_other_edges_in_a_pair_is_refused(sqlite_service, model):
    export = sqlite_service.get(f"/models/{model}/export")
    imported = ok(sqlite_service.http.post("/models/import", json=export), 201)["id"]
    assert sqlite_service.predict(imported, ROWS)["predictions"] == sqlite_service.predict(model, ROWS)["predictions"]
    [pair] = (effect for effect in export["model"]["predictor"]["effects"] if len(effect["axes"]) == 2)
    pair["axes"][0]["edges"] = [0.5]
    assert "edges" in problem(sqlite_service.http.post("/models/import", json=export), 422, "invalid_model")["detail"]


def test_steps_have_no_marginal_effects(sqlite_service, model):
    reply = sqlite_service.http.post(f"/models/{model}/analyses", json={"type": "marginal_effects"})
    problem(reply, 422, "option_not_applicable")
