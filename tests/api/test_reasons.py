"""Reasons name the inputs that raise a row's score, with the row's own values, however the rows arrive."""

import csv
import io

import numpy as np
import pyarrow as pa
import pytest

from app.scoring.requests import prediction
from app.spec.prediction import PredictOptions
from betahat import Client
from tests.service import as_csv, ok, problem

ROWS = {
    "debt": [3, "2.5", 0, None],
    "plan": ["=risky", "safe", "safe", "safe"],
    "since": ["2024-12-01", "2024-01-02", "2024-01-02", "2024-01-02"],
    "late": [True, "false", False, False],
}
EXPECTED = [
    [("debt", 3), ("plan", "=risky"), ("since", "2024-12-01"), ("late", True)],
    [("debt", 2.5)],
    [],
    [("debt", None)],
]


def as_objects(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def named(reply):
    return [row and [(each["input"], each["value"]) for each in row] for row in reply["reasons"]]


def reasons(trained, rows, **options):
    loaded = prediction.LoadedModel("model", trained.model)
    asked = prediction.Prediction(loaded, PredictOptions(**options), "rows")
    return asked.answer(loaded.binder.bind_objects(rows, ())).fields


@pytest.fixture(scope="module", params=["linear", "additive"])
def model(request, sqlite_service):
    random, n = np.random.default_rng(0), 400
    debt = np.where(random.random(n) < 0.1, np.nan, random.uniform(0, 3, n))
    plan, day, late = random.choice(["=risky", "safe"], n), random.integers(0, 365, n), random.random(n) < 0.5
    y = 4 * np.nan_to_num(debt, nan=3) + 6 * (plan == "=risky") + day / 100 + late + random.normal(0, 0.1, n)
    table = {"debt": debt, "plan": plan, "since": np.datetime64("2024-01-01") + day, "late": late, "y": y}
    spec = {"features": list(ROWS), "preprocess": {"missing_indicators": True}, "cv": "none"}
    return sqlite_service.train(table, target="y", model=request.param, **spec)["id"]


def test_they_are_the_largest_contributions_above_0(sqlite_service, model):
    reply = sqlite_service.predict(model, as_objects(ROWS), reasons=9, explain=True)
    assert named(reply) == EXPECTED
    for own, explained in zip(reply["reasons"], reply["explanations"], strict=True):
        assert all(each["contribution"] == explained["contributions"][each["input"]] for each in own)
    assert named(sqlite_service.predict(model, as_objects(ROWS), reasons=2)) == [row[:2] for row in EXPECTED]


def test_a_file_gets_the_same_in_json_and_in_csv(sqlite_service, model):
    def send(**headers):
        query = {"model": model, "reasons": 4}
        return sqlite_service.http.post("/predict", params=query, content=as_csv(ROWS), headers=headers)

    assert named(ok(send(), 200)) == EXPECTED
    first, second, third, _ = csv.DictReader(io.StringIO(send(accept="text/csv").text))
    assert [first[f"reason_{rank}_value"] for rank in range(1, 5)] == ["3", "'=risky", "2024-12-01", "true"]
    assert (second["reason_1"], second["reason_2"], third["reason_1"]) == ("debt", "", "")
    assert float(second["reason_1_contribution"]) == pytest.approx(4 * (2.5 - 1.65), abs=0.3)


@pytest.mark.filterwarnings("ignore:Row")
def test_the_client_has_columns_for_as_many_as_were_asked_for(sqlite_service, model):
    with Client(sqlite_service.url) as client:
        table = client.predict(model, pa.table(ROWS | {"debt": [3, 2.5, 0, None], "late": [True] * 4}), reasons=5)
    assert table["reason_1"].to_pylist() == ["debt", "debt", "late", "debt"]
    assert table["reason_1_value"].to_pylist() == ["3", "2.5", "true", None]
    assert table["reason_5_contribution"].null_count == 4


def test_a_bad_row_has_none(sqlite_service, model):
    first = as_objects(ROWS)[0]
    rows = [first | {"late": "maybe"}, {"debt": 3}, first | {"debt": [1]}, first]
    assert named(sqlite_service.predict(model, rows, reasons=4, skip_bad_rows=True)) == [None] * 3 + EXPECTED[:1]


def test_a_tree_has_none(sqlite_service):
    tree = sqlite_service.train({"x": [1, 2, 3, 4] * 10, "y": range(40)}, target="y", model="tree", cv="none")
    reply = sqlite_service.http.post("/predict", json={"model": tree["id"], "rows": [{"x": 1}], "reasons": 1})
    assert "`reasons`" in problem(reply, 422, "option_not_applicable")["detail"]


def test_expressions_and_levels_are_named_by_input_and_exposure_is_no_reason(fit):
    random, n = np.random.default_rng(0), 600
    debt, income, years = random.uniform(1, 3, (3, n))
    shop = random.integers(0, 10, n)
    table = {"debt": debt, "income": income, "years": years, "shop": [f"s{each}" for each in shop]}
    table["y"] = random.poisson(years * np.exp(1 + 0.5 * debt / income + shop / 20))
    trained = fit(table, features=["debt / income", "fixed(shop)"], exposure="years", cv="none")
    rows = [{"debt": 3, "income": 1, "years": 100, "shop": shop} for shop in ("s9", "s2")]
    ratio = [("debt", 3), ("income", 1)]
    assert named(reasons(trained, rows, reasons=4)) == [[*ratio, ("shop", "s9")], ratio]


def test_words_are_measured_from_the_average_text(fit):
    random, n = np.random.default_rng(0), 400
    mood = random.integers(0, 3, n)
    notes = [f"{['calm', 'cross', 'furious'][each]} caller" for each in mood]
    trained = fit({"note": notes, "y": mood + random.normal(0, 0.1, n)}, features=["words(note)"], cv="none")
    found = reasons(trained, [{"note": "furious caller"}, {"note": "calm caller"}], reasons=1)
    assert named(found) == [[("note", "furious caller")], []]
    assert found["reasons"][0][0]["contribution"] == pytest.approx(2 - mood.mean(), abs=0.03)


@pytest.mark.parametrize("spec", [{}, {"penalty": "none"}, {"model": "additive"}])
def test_each_of_several_classes_has_its_own(fit, spec):
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 600))
    y = np.array(list("abc"))[(2 * x + random.gumbel(size=x.shape)).argmax(axis=0)]
    trained = fit({"a": x[0], "b": x[1], "c": x[2], "y": y}, cv="none", **spec)
    found = reasons(trained, [dict.fromkeys("abc", 0) | {name: 2} for name in "abc"], reasons=1)
    assert named(found) == [[("a", 2)], [("b", 2)], [("c", 2)]]


def test_a_time_with_a_zone_is_in_utc_and_rows_keep_their_values_across_batches(fit, monkeypatch):
    times = [f"2024-01-{day:02}T12:00:00+02:00" for day in range(1, 29)]
    trained = fit({"at": times, "y": np.arange(28) + np.tile([0, 0.1], 14)}, features=["at"], cv="none")
    monkeypatch.setattr(prediction, "_BATCH_BYTES", 1)
    loaded = prediction.LoadedModel("model", trained.model)
    batch = loaded.binder.bind_objects([{"at": "2024-01-27T02:00:00+02:00"}, {"at": times[-1]}], ())
    answers = prediction.Prediction(loaded, PredictOptions(reasons=1), "rows").answers(batch)
    found = [named(answer.fields) for answer in answers]
    assert found == [[[("at", "2024-01-27T00:00:00Z")]], [[("at", "2024-01-28T10:00:00Z")]]]
