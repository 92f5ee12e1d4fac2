"""Prediction logs: what is recorded, and which prediction an outcome labels."""

import io
import math
import secrets
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.services.logs import logs
from tests.service import as_csv, ok, problem
from tests.services.support import LINE, on_sqlite_only, open_in


class Logged:
    """A name with a log, and its rows as a reader gets them."""

    def __init__(self, service):
        self.service = service
        self.name = f"log-{secrets.token_hex(4)}"
        self.path = f"/logs/{self.name}"

    def train(self, table, **spec):
        return self.service.train(table, **{"target": "y", "name": self.name, "penalty": "none", "cv": "none"} | spec)

    def start(self, **settings):
        return ok(self.service.http.put(self.path, json={"key": "id"} | settings), 200)

    def predict(self, *rows, **options):
        return self.service.predict(self.name, rows, **options)

    def post(self, outcomes):
        body = {"content": outcomes} if isinstance(outcomes, str | bytes) else {"json": {"rows": outcomes}}
        return self.service.http.post(f"{self.path}/outcomes", **body)

    def counts(self, *names):
        shown = self.service.get(self.path)
        return tuple(shown[name] for name in names or ("n_rows", "n_labelled"))

    def read(self, **options):
        self.counts()
        with open_in(self.service.data_dir, self.service.environment.get("BETAHAT_DATABASE_URL")) as context:
            return logs.snapshot(context, self.name).read(**options)


@pytest.fixture
def log(service):
    logged = Logged(service)
    yield logged
    service.http.delete(logged.path)


def test_a_log_from_start_to_deletion(service, log):
    problem(service.http.put(log.path, json={"key": "id"}), 404, "not_found")
    log.train(LINE)
    log.predict({"id": "early", "x": 1})
    problem(log.post([{"id": "early", "y": 1}]), 404, "not_found")
    started = log.start()
    assert (started["n_rows"], started["keep_days"], started["time"]) == (0, 400, None)
    assert ok(log.post([{"id": "early", "y": 1}]))["unmatched"] == ["early"]

    reply = log.predict({"id": "007", "x": 1, "secret": "s"}, {"id": 7, "x": 2}, {"x": 3})
    assert reply["warnings"] == []
    posted = ok(log.post("id;y\n007;-1,5\nnobody;2,0\n;3,0\n7;\n"))
    assert posted == {"n_matched": 1, "n_unmatched": 2, "unmatched": ["nobody", None], "n_blank": 1, "warnings": []}
    assert log.counts("n_rows", "n_labelled", "n_without_key", "n_without_time") == (3, 1, 1, 0)
    (rows,) = log.read()
    assert rows.facts["key"].to_pylist() == ["007", "7", None]
    assert rows.columns.to_pydict() == {"x": [1, 2, 3], "y": [-1.5, None, None]}
    assert rows.predicted.tolist() == reply["predictions"]

    assert log.start(keep_days=30) == service.get(log.path) | {"id": started["id"], "keep_days": 30, "n_rows": 3}
    assert service.get(log.path) in service.get("/logs")["items"]
    metrics = service.http.get("/metrics").text
    for series, value in {"rows": 3, "labelled_rows": 1, "recorded_rows_total": 3, "dropped_rows_total": 0}.items():
        assert f'betahat_log_{series}{{log="{log.name}"}} {value}.0' in metrics

    assert service.http.delete(log.path).status_code == 204
    assert list(service.data_dir.glob(f"files/*/{started['id']}/*")) == []
    log.predict({"id": "late", "x": 1})
    assert log.start()["n_rows"] == 0


def test_an_outcome_stays_with_the_prediction_that_was_latest_when_it_was_posted(log):
    log.train(LINE)
    log.start(time="seen")
    log.predict({"id": "a", "x": 2, "seen": "2026-02-01T01:00:00+02:00"}, {"id": "a", "x": 1, "seen": "2026-01-01"})
    ok(log.post([{"id": "a", "y": 10}]))
    ok(log.post([{"id": "a", "y": 11}, {"id": "a", "y": 12}]))
    assert log.counts() == (2, 1)
    log.train(LINE)
    log.predict({"id": "a", "x": 3, "seen": "2026-03-01"}, {"id": "b", "x": 4, "seen": "soon"})
    log.predict({"id": "c", "x": 5, "seen": "9999-12-31"})
    first, second = log.read()
    assert first.facts["time"].to_pylist() == [datetime(2026, 1, 1), datetime(2026, 1, 31, 23)]
    assert (first.columns["y"].to_pylist(), second.columns["y"].null_count) == ([None, 12], 3)

    ok(log.post([{"id": "a", "y": 13}]))
    labelled = [(rows.model.version, *rows.columns.to_pylist()) for rows in log.read(only_labelled=True)]
    assert labelled == [(1, {"x": 2, "y": 12}), (2, {"x": 3, "y": 13})]
    assert log.counts("n_rows", "n_labelled", "n_without_time") == (5, 2, 2)


def mixed_table(n_rows=90):
    random = np.random.default_rng(0)
    return {
        "code": random.integers(1, 50, n_rows),
        "plan": random.choice(["basic", "plus"], n_rows),
        "paid": random.choice(["true", "false"], n_rows),
        "day": [f"{1 + row % 28:02}/{1 + row % 12:02}/2025" for row in range(n_rows)],
        "y": random.choice(["low", "mid", "top"], n_rows),
    }


@on_sqlite_only
def test_every_way_of_sending_rows_records_the_same(service, log):
    log.train(mixed_table(), features=["code", "plan", "paid", "month(day)"])
    log.start(key="code", time="day")
    sent = {"Code": ["007", "8"], "plan": [" plus", "new"], "paid": ["yes", None], "day": ["03/04/2026"] * 2}
    rows = [dict(zip(sent, row, strict=True)) for row in zip(*sent.values(), strict=True)]
    bad = rows[0] | {"paid": ["maybe"]}
    parquet = io.BytesIO()
    pq.write_table(pa.table(sent), parquet)
    tensors = [{"name": name, "datatype": "BYTES", "shape": [2], "data": data} for name, data in sent.items()]
    padding = {"name": "padding", "datatype": "BYTES", "shape": [2], "data": ["x" * 2**20, ""]}
    path = f"/models/{log.name}/predict"

    expected = log.predict(*rows)["probabilities"]
    log.predict(bad, *rows, skip_bad_rows=True)
    log.predict(rows[0] | {"padding": "x" * 2**20}, rows[1])
    service.post(path, columns=list(sent), data=[list(row.values()) for row in rows])
    ok(service.http.post(path, content=as_csv(sent)))
    ok(service.http.post(f"{path}?skip_bad_rows=true", content=as_csv(sent) + "9,plus,maybe,\n"))
    ok(service.http.post(path, content=parquet.getvalue()))
    for inputs in (tensors, [*tensors, padding]):
        ok(service.http.post(f"/v2/models/{log.name}/infer", json={"inputs": inputs}))
    # Neither a refused request nor a stored dataset is recorded.
    problem(service.http.post(path, json={"rows": [*rows, bad]}), 422, "invalid_value")
    problem(service.http.post(path, content=as_csv(sent) + "9,plus,maybe,\n"), 422, "invalid_value")
    service.post(path, dataset=service.get(f"/models/{log.name}")["dataset"])

    (read,) = log.read()
    day = datetime(2026, 4, 3)
    typed = [{"code": 7, "plan": "plus", "paid": True}, {"code": 8, "plan": "new", "paid": None}]
    assert read.columns.to_pylist() == [row | {"day": day, "y": None} for row in typed] * 9
    assert read.facts.select(["key", "time"]).to_pydict() == {"key": ["007", "8"] * 9, "time": [day] * 18}
    np.testing.assert_allclose(read.predicted, expected * 9)
    assert len(read.facts["row"].unique()) == 18


@on_sqlite_only
def test_a_file_gives_its_times_in_its_own_order_and_may_lack_the_key(service, log):
    log.train(LINE)
    log.start(time="seen")
    for text in ("id,x,seen\n-1,1,03/04/2026\n2,2,03/25/2026\n", "x\n3\n"):
        assert ok(service.http.post(f"/models/{log.name}/predict", content=text))["warnings"] == []
    assert log.read()[0].facts["time"].to_pylist()[:2] == [datetime(2026, 3, 4), datetime(2026, 3, 25)]
    assert log.counts("n_rows", "n_without_key", "n_without_time") == (3, 1, 1)
    # As a scored file spells the key.
    assert ok(log.post("id,y\n'-1,5\n"))["n_matched"] == 1


@on_sqlite_only
def test_bad_outcomes_are_refused_whole_and_a_deleted_version_still_takes_good_ones(service, log):
    model = log.train(mixed_table(), features=["code"])
    log.start()
    log.predict({"id": "a", "code": 1}, {"id": "b", "code": 2})
    service.http.delete(f"/models/{model['id']}")
    assert "Row 1" in problem(log.post("id,y\na,low\nb,high\n"), 422, "unknown_class")["detail"]
    assert "'id'" in problem(log.post("name,y\na,low\n"), 422, "missing_input")["detail"]
    assert "'y'" in problem(log.post("id,z\na,low\n"), 422, "missing_input")["detail"]
    problem(log.post(""), 422, "no_file")
    assert log.counts() == (2, 0)
    ok(log.post("ID,Y\na,TOP\n"))
    (rows,) = log.read(only_labelled=True)
    assert (rows.columns["y"].to_pylist(), rows.facts["actual"].to_pylist()) == (["top"], [2])


@on_sqlite_only
def test_outcomes_complete_an_expression_and_bring_weights_and_exposure(log):
    random = np.random.default_rng(0)
    table = {name: random.uniform(1, 2, 60) for name in ("x", "years", "w")}
    table["claims"] = random.poisson(3, 60)
    log.train(table, target="claims", features=["x"], model={"loss": "poisson"}, exposure="years", weight="w")
    log.start()
    rates = log.predict(*({"id": key, "x": 1, "years": 2} for key in "ab"))["predictions"]
    problem(log.post("id,claims,years,w\na,1,0,1\n"), 422, "invalid_value")
    problem(log.post("id,claims,w\na,1,-1\n"), 422, "invalid_value")
    problem(log.post("id,claims,w\na,1,1\nb,many,1\n"), 422, "invalid_value")
    ok(log.post("id,claims,years,w\na,1,0.5,3\n"))
    assert [notice["code"] for notice in ok(log.post("id,claims\nb,2\n"))["warnings"]] == ["unweighted"]

    log.train(table, target="log(w / years)", features=["years"])
    log.predict({"id": "c", "years": 2})
    ok(log.post("id,w\nc,6\n"))
    counts, ratios = log.read()
    assert counts.predicted.tolist() == [rates[0] / 4, rates[1]]
    assert (counts.columns["years"].to_pylist(), counts.facts["weight"].to_pylist()) == ([0.5, 2], [3, None])
    assert ratios.facts["actual"].to_pylist() == [pytest.approx(math.log(3))]
