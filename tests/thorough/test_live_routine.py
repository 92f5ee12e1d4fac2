"""The monthly routine, where it meets what teams really send."""

import numpy as np
import pytest

from tests.api.test_logs import Logged
from tests.api.test_retraining import month
from tests.service import as_csv, ok
from tests.services.support import LINE


@pytest.fixture
def log(sqlite_service):
    return Logged(sqlite_service)


@pytest.mark.parametrize(
    ("name", "later", "n_rows"),
    [
        ("data frame", month(2), 400),
        ("export.csv", month(2).set_axis(["a", "b", "y"], axis=1), 400),
        ("export.csv", month(2, n=500).assign(extra=1), 500),
    ],
)
def test_retraining_takes_a_namesake_only_if_it_is_the_same_table(sqlite_service, name, later, n_rows):
    first = sqlite_service.upload(month(0).to_csv(index=False), name=name)["id"]
    model = sqlite_service.train(first, target="y", features=["x"], cv="none")
    sqlite_service.upload(month(1, n=100).to_csv(index=False), append_to=first)
    sqlite_service.upload(later.to_csv(index=False), name=name)
    assert sqlite_service.post(f"/models/{model['id']}/retrain")["fit"]["n_rows"] == n_rows


def test_an_oversized_key_or_time_fails_no_prediction(log):
    log.train(LINE)
    log.start(time="at")
    huge = "k" * (2**20 + 1)
    file = as_csv({"id": [huge, "b"], "at": ["03/04/2026", huge], "x": [1, 2]})
    assert len(ok(log.service.http.post(f"/models/{log.name}/predict", content=file))["predictions"]) == 2
    log.predict({"id": huge, "at": "2026-01-01", "x": 1})
    assert log.counts("n_rows", "n_without_key", "n_without_time") == (3, 2, 1)


def test_a_late_outcome_with_a_time_labels_the_prediction_of_that_time(log):
    log.train(LINE)
    log.start(time="at")
    times = ["2026-01-01", "2026-02-01T10:20:30.123456Z", "2026-03-01T08:00:00Z"]
    log.predict(*({"id": key, "at": at, "x": 1} for at in times for key in "ab"), {"id": "undated", "x": 1})
    outcomes = [
        ("a", times[0], 1),
        ("a", times[1], 2),
        ("a", "2026-03-01", 3),
        ("b", "soon", 4),
        ("b", "2025-12-01", 5),
        ("undated", "2020-01-01", 6),
    ]
    posted = ok(log.post(as_csv(dict(zip(["id", "at", "y"], zip(*outcomes, strict=True), strict=True)))))
    assert (posted["n_matched"], posted["unmatched"]) == (5, ["b"])
    assert log.read()[0].facts["actual"].to_pylist() == [1, None, 2, None, 3, 4, 6]


@pytest.mark.parametrize("where", ["x > 0", "region == 'north'", "region == 'north' and at >= '2026-01-01'"])
def test_reports_and_retraining_keep_to_the_rows_of_where(log, where):
    def rows(seed):
        frame = month(seed).rename(columns={"day": "id"}).assign(at=f"2026-0{seed + 1}-01")
        return frame.assign(region=np.where(frame.x > 0, "north", "south"), y=frame.y + 50 * (frame.x <= 0))

    service = log.service
    log.train(service.upload(rows(0).to_csv(index=False), name=log.name)["id"], features=["x"], where=where, cv="kfold")
    log.start(time="at")
    later = rows(1)
    log.predict(*later[["id", "at", "x"]].to_dict("records"))
    warnings = ok(log.post(later[["id", "y"]].to_csv(index=False)))["warnings"]
    assert [each["code"] for each in warnings] == ["where_unknown"] * ("region" in where)
    service.post("/datasets", log=log.name, append_to=log.name)
    assert ok(log.post(later[["id", "region", "y"]].to_csv(index=False)))["warnings"] == []

    [item] = service.get(f"{log.path}/performance")["items"]
    joined = service.upload(later.to_csv(index=False))["id"]
    evaluated = service.post(f"/models/{log.name}/analyses", type="evaluation", dataset=joined)["result"]
    assert item["metrics"]["mse"] == pytest.approx(evaluated["metrics"]["mse"])
    assert (item["n_labelled"], item["degraded"], item["drift"][0]["shifted"]) == (300, False, False)
    service.post("/datasets", log=log.name, append_to=log.name)
    assert service.post(f"/models/{log.name}/retrain")["challenge"]["n_new"] == (later.x > 0).sum()
