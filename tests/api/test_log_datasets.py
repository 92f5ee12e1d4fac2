"""A prediction log's labelled rows as a dataset, alone and appended."""

import uuid

import numpy as np
import pytest

from tests.service import ok, problem


class Live:
    """A model with a log. In training, `customer` is an id, `line` a counter, `site` constant and `seen` a date."""

    def __init__(self, service, **spec):
        self.service = service
        self.name = f"live-{uuid.uuid4().hex[:8]}"
        chance = np.random.default_rng(0)
        x = chance.normal(size=40).round(3)
        table = {
            "customer": [f"{row:03}" for row in range(40)],
            "line": range(40),
            "site": ["north"] * 40,
            "seen": ["2025-12-01", "2025-12-02"] * 20,
            "zip": ["01000", "01001"] * 20,
            "grade": ["low", "low", "high", "high"] * 10,
            "x": x,
            "w": [1, 2] * 20,
            "y": (2 * x + chance.normal(size=40)).round(3),
        }
        self.dataset = service.upload(table, name=self.name, types='{"grade": ["low", "high"]}')["id"]
        self.spec = {"target": "y", "cv": "none", "name": self.name} | (spec or {"exclude": ["w"]})
        self.model = service.train(self.dataset, **self.spec)
        ok(service.http.put(f"/logs/{self.name}", json={"key": "customer", "time": "seen"}))

    def predict(self, *keys, day="2026-01-15", **cells):
        row = {"seen": day, "zip": "01000", "grade": "low", "x": 1} | cells
        self.service.predict(self.name, [row | {"customer": key} for key in keys])

    def label(self, outcomes, **cells):
        rows = [{"customer": key, "y": y} | cells for key, y in outcomes.items()]
        posted = ok(self.service.http.post(f"/logs/{self.name}/outcomes", json={"rows": rows}))
        assert posted["n_matched"] == len(rows)

    def append(self):
        """The new dataset's warnings, and the keys and targets that follow the training rows."""
        dataset = self.service.post("/datasets", log=self.name, append_to=self.name)
        return [each["code"] for each in dataset["warnings"]], [(row["customer"], row["y"]) for row in self.rows(40)]

    def rows(self, start, dataset=None):
        return self.service.get(f"/datasets/{dataset or self.name}/rows", cursor=start)["items"]


def test_each_labelled_row_is_appended_once(service):
    live = Live(service)
    live.predict("007", "late", day="2026-02-01")
    live.predict("7", day="2026-01-01")
    live.label({"007": 1, "7": 2})
    first = [("7", 2), ("007", 1)]
    assert live.append() == ([], first)
    assert live.append() == (["nothing_new"], first)

    # The same customer comes again, an outcome comes late, and another is corrected.
    live.predict("007", day="2026-03-01")
    live.label({"007": 3, "late": 4, "7": 20})
    assert live.append() == (["outcomes_corrected"], [("7", 20), ("007", 1), ("late", 4), ("007", 3)])
    assert live.append()[0] == ["nothing_new"]

    anew = service.post("/datasets", log=live.name, append_to=live.dataset)
    assert [row["y"] for row in live.rows(40, anew["id"])] == [20, 1, 4, 3]


def test_corrections_reach_the_newest_dataset_alone_and_make_no_row_new(sqlite_service):
    live = Live(sqlite_service, features=["x"], weight="w")
    live.predict("a", "b")
    live.label({"a": 1, "b": 2}, w=1)
    live.append()
    [by_hand] = live.rows(41)
    before = sqlite_service.post("/datasets", append_to=live.name, rows=[by_hand | {"customer": "hand"}])["id"]
    sqlite_service.train(before, **live.spec)

    live.label({"b": 2.5}, w=1)
    assert live.append()[1] == [("a", 1), ("b", 2.5), ("hand", 2)]
    problem(sqlite_service.http.post(f"/models/{live.name}/retrain?wait=0", json={}), 422, "no_new_rows")
    live.predict("c", grade="high", zip="02000")
    live.label({"a": 1, "c": 900}, w=3)
    live.append()
    assert [row["y"] for row in live.rows(40, before)] == [1, 2, 2]

    sqlite_service.http.delete(f"/datasets/{before}")
    rows = live.rows(0)
    assert [(row["y"], row["w"]) for row in rows[40:]] == [(1, 3), (2.5, 1), (2, 1), (900, 3)]
    assert live.append()[0] == ["nothing_new"]
    columns = {column["name"]: column for column in sqlite_service.get(f"/datasets/{live.name}")["columns"]}
    assert columns["y"]["mean"] == pytest.approx(np.mean([row["y"] for row in rows]))
    assert columns["grade"]["spelling"]["order"] == ["low", "high"]
    model = sqlite_service.post(f"/models/{live.name}/retrain")
    assert (model["version"], model["fit"]["n_rows"], model["challenge"]["n_new"]) == (3, 44, 1)


def test_a_class_that_is_corrected_away_is_gone(sqlite_service):
    live = Live(sqlite_service, target="grade", features=["x", "zip"])
    live.predict("a", "b")
    outcomes = f"/logs/{live.name}/outcomes"
    sqlite_service.post(outcomes, rows=[{"customer": "a", "grade": "low"}, {"customer": "b", "grade": "high"}])
    sqlite_service.post("/datasets", log=live.name)
    sqlite_service.post(outcomes, rows=[{"customer": "a", "grade": "high"}])
    dataset = sqlite_service.post("/datasets", log=live.name, append_to=f"{live.name}-log")
    assert (dataset["n_rows"], dataset["columns"][-1]["n_unique"]) == (2, 1)


@pytest.mark.parametrize("appended", [True, False])
def test_what_was_no_input_does_not_become_one(sqlite_service, appended):
    live = Live(sqlite_service)
    for month in (1, 4, 9):
        for number, key in enumerate(("001", "002", "003")):
            live.predict(key, day=f"2026-0{month}-01", x=month, zip=f"0100{number}", grade=["low", "high"][number % 2])
        live.label({"001": month, "002": month + 1, "003": month * 2})
    dataset = sqlite_service.post("/datasets", log=live.name, append_to=live.name if appended else None)
    columns = {column["name"]: column for column in dataset["columns"]}
    assert (columns["zip"]["type"], columns["grade"]["spelling"]["order"]) == ("categorical", ["low", "high"])
    assert (dataset["name"], columns["seen"]["max"]) == (live.name + "-log" * (not appended), "2026-09-01")
    retrained = sqlite_service.train(dataset["id"], target="y", cv="none")
    assert [column["name"] for column in retrained["inputs"]] == ["zip", "grade", "x"]


def test_a_level_outside_the_order_and_a_lacking_weight_do_not_stop_the_routine(sqlite_service):
    live = Live(sqlite_service, weight="w")
    live.predict("a", "b", grade="top")
    live.label({"a": 1}, w=2)
    live.label({"b": 2})
    assert live.append() == (["unparsed_values", "outcomes_unweighted"], [("a", 1)])
    live.label({"b": 2}, w=3)
    live.append()
    assert [(row["grade"], row["w"], row["site"]) for row in live.rows(40)] == [(None, 2, None), (None, 3, None)]
    assert sqlite_service.train(sqlite_service.get(f"/datasets/{live.name}")["id"], **live.spec)["fit"]["n_rows"] == 42


@pytest.mark.parametrize(
    ("spec", "warned"),
    [
        ({"split": {"time": "line", "test": 0.5}, "cv": {"type": "time_series", "column": "line"}}, False),
        ({"cv": {"type": "group", "column": "line"}, "inference": {"cluster": "line"}, "penalty": "none"}, True),
    ],
)
def test_a_time_or_a_group_that_the_log_lacks_does_not_stop_retraining(sqlite_service, spec, warned):
    live = Live(sqlite_service, features=["x"], **spec)
    keys = [f"new{number}" for number in range(40)]
    live.predict(*keys)
    live.label({key: 100 + number for number, key in enumerate(keys)})
    live.append()
    model = sqlite_service.post(f"/models/{live.name}/retrain")
    assert (model["fit"]["n_rows"], model["challenge"]["n_new"]) == (80, 40)
    assert ("groups_unknown" in [each["code"] for each in model["warnings"]]) == warned
    if not warned:
        # The test rows are the logged ones, whose targets are near 120.
        assert model["metrics"]["test"]["mae"] == pytest.approx(117.5, abs=1)


def test_versions_with_other_inputs_share_a_dataset(sqlite_service):
    live = Live(sqlite_service)
    live.predict("old", day="2026-02-01", x=1.5)
    other = sqlite_service.post("/datasets", **{"from": live.dataset, "name": "other", "types": {"x": "categorical"}})
    sqlite_service.train(other["id"], target="y", features=["x"], cv="none", penalty={"l2": 1}, name=live.name)
    live.predict("new", day="2026-01-01", x=2.5)
    live.label({"old": 1, "new": 2})
    live.append()
    assert [(row["x"], row["zip"]) for row in live.rows(40)] == [(2.5, None), (1.5, "01000")]


def test_refusals(sqlite_service):
    live = Live(sqlite_service)

    def post(**body):
        return sqlite_service.http.post("/datasets?wait=100", json=body)

    problem(post(log="no-such"), 404, "not_found")
    problem(post(log=live.name), 422, "no_rows")
    assert post(log=live.name, decimal=",").status_code == 422
    live.predict("a")
    live.label({"a": 1})
    problem(post(log=live.name, append_to=sqlite_service.upload("a,b\n1,2\n")["id"]), 422, "columns_differ")
    assert sqlite_service.upload('{"log": [1, 2], "y": [3, 4]}')["n_rows"] == 2
