"""Rating tables and scorecards over HTTP: as CSV, through an export, and from Python."""

import csv
import io
import sqlite3
from contextlib import closing

import pytest

from betahat import Client
from tests.scoring.test_cards import applicants, policies
from tests.service import as_csv, ok, problem

CSV = {"Accept": "text/csv"}


@pytest.fixture(scope="module")
def dataset(sqlite_service):
    table = policies(600)
    return sqlite_service.upload(table | {"area": [each.replace("c", "=1+1") for each in table["area"]]})["id"]


@pytest.fixture(scope="module")
def rated(sqlite_service, dataset):
    return sqlite_service.train(dataset, target="claims", exposure="years", features=["area", "cut(age, 30)"])["id"]


@pytest.fixture(scope="module")
def carded(sqlite_service, dataset):
    return sqlite_service.train(dataset, target="bad", features=["area", "age"], model="auto", scorecard={})["id"]


def rows_of(reply):
    return list(csv.DictReader(io.StringIO(reply.raise_for_status().text)))


def imported(service, export):
    return ok(service.http.post("/models/import", json=export), 201)["id"]


def test_each_table_comes_as_csv_in_the_report_in_python_and_through_an_export(sqlite_service, rated, carded):
    service = sqlite_service
    for model, route, figure in (rated, "rating-table", "relativity"), (carded, "scorecard", "points"):
        table = service.get(f"/models/{model}/{route}")
        figures = [table["base"], *(item[figure] for item in table["items"])]
        rows = rows_of(service.http.get(f"/models/{model}/{route}", headers=CSV))
        assert [float(row[figure]) for row in rows] == figures
        assert "'=1+1" in [row["level"] for row in rows]
        with Client(service.url) as client:
            frame = getattr(client.model(model), route.replace("-", "_"))()
        assert (list(frame.columns), list(frame[figure])) == (list(rows[0]), figures)
        assert f"<h2>{route.replace('-', ' ').capitalize()}</h2>" in service.http.get(f"/models/{model}/report").text
        assert service.get(f"/models/{imported(service, service.get(f'/models/{model}/export'))}/{route}") == table


@pytest.mark.filterwarnings("ignore:Row")
def test_points_are_in_every_form_of_reply_and_null_for_a_bad_row(sqlite_service, carded):
    service = sqlite_service
    rows = applicants()[:20]
    points = service.predict(carded, rows)["points"]
    columns = {name: [row[name] for row in rows] for name in ("area", "age", "years")}
    scored = service.http.post(f"/models/{carded}/predict", content=as_csv(columns), headers=CSV)
    assert [int(row["points"]) for row in rows_of(scored)] == points
    with Client(service.url) as client:
        assert list(client.predict(carded, rows)["points"]) == points
    tensors = [
        {"name": name, "datatype": datatype, "shape": [20], "data": columns[name]}
        for name, datatype in (("area", "BYTES"), ("age", "FP64"))
    ]
    assert (
        ok(service.http.post(f"/v2/models/{carded}/infer", json={"inputs": tensors}))["outputs"][-1]["data"] == points
    )
    with_bad_row = service.predict(carded, [rows[0], {"area": "a", "age": "old"}], skip_bad_rows=True)
    assert with_bad_row["points"] == [points[0], None]


def test_an_export_without_a_card_still_has_relativities(sqlite_service, rated):
    service = sqlite_service
    export = service.get(f"/models/{rated}/export")
    del export["model"]["card"]
    tables = [service.get(f"/models/{model}/rating-table") for model in (rated, imported(service, export))]
    whole, bare = ({item["term"]: item for item in table["items"]} for table in tables)
    assert (bare["area=a"]["relativity"], bare["area=a"]["share"], bare["area=b"]["low"]) == (1, None, None)
    assert bare["area=b"]["relativity"] == pytest.approx(1 / whole["area=a"]["relativity"])


def test_a_model_stored_without_a_card_gets_the_same_table_from_its_dataset(sqlite_service, dataset):
    service = sqlite_service
    model = service.train(dataset, target="claims", exposure="years", features=["area"], penalty="none")["id"]
    table = service.get(f"/models/{model}/rating-table")
    with closing(sqlite3.connect(service.data_dir / "betahat.sqlite")) as database, database:
        database.execute("UPDATE models SET scoring = json_remove(scoring, '$.card') WHERE id = ?", [model])
    assert "card" not in service.get(f"/models/{model}/export")["model"]
    assert service.get(f"/models/{model}/rating-table") == table
    assert all(item["low"] for item in table["items"] if item["share"])


def test_other_models_are_told_what_they_lack(sqlite_service, dataset, rated, carded):
    get = sqlite_service.http.get
    sloping = sqlite_service.train(dataset, target="claims", exposure="years", features=["age"])["id"]
    for route in "rating-table", "scorecard":
        assert "shape" in problem(get(f"/models/{sloping}/{route}"), 422, "not_in_steps")["detail"]
    assert "`scorecard`" in problem(get(f"/models/{rated}/scorecard"), 422, "wrong_task")["detail"]
    assert "log link" in problem(get(f"/models/{carded}/rating-table"), 422, "wrong_task")["detail"]
