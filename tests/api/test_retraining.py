"""Retraining: the challenge, promotion, and an alias's history."""

import numpy as np
import pandas as pd
import pytest

from tests.service import ok, problem


def month(seed, slope=2.0, n=300):
    random = np.random.default_rng(seed)
    x = random.normal(size=n)
    return pd.DataFrame({"day": seed * n + np.arange(n), "x": x, "y": slope * x + random.normal(size=n)})


class Series:
    """A named model, and the dataset that grows under it."""

    def __init__(self, service, name, first, **spec):
        self.service, self.name = service, name
        dataset = service.upload(first.to_csv(index=False), name=name)
        self.first = service.train(dataset["id"], **{"target": "y", "features": ["x"], "name": name} | spec)

    def append(self, frame):
        return self.service.upload(frame.to_csv(index=False), append_to=self.name)

    def ask(self, wait=100, **request):
        return self.service.http.post(f"/models/{self.name}/retrain", json=request, params={"wait": wait})

    def retrain(self, **request):
        return ok(self.ask(**request), 201)

    def served(self):
        return self.service.get(f"/models/{self.name}")["version"]

    def moves(self):
        return self.service.get(f"/aliases/{self.name}/prod/history")["items"]


@pytest.fixture
def series(sqlite_service, request):
    name = request.node.name.replace("[", "-").replace("]", "").lower()[:90]
    return lambda first=None, **spec: Series(sqlite_service, name, month(0) if first is None else first, **spec)


def codes(model):
    return [warning["code"] for warning in model["warnings"]]


def test_a_winner_is_promoted_and_can_be_rolled_back(service):
    sales = Series(service, "promoted", month(0), penalty="none")
    changed = month(1, slope=4)
    sales.append(changed)
    second = sales.retrain(promote="prod")
    challenge = second["challenge"]

    trial_rows, held_out = pd.concat([month(0), changed[:150]]), changed[150:]
    lines = [np.polyfit(rows.x, rows.y, 1) for rows in (month(0), trial_rows)]
    assert challenge["values"] == pytest.approx([np.mean((held_out.y - np.polyval(b, held_out.x)) ** 2) for b in lines])
    assert (challenge["champion"], challenge["better"]) == (sales.first["id"], second["id"])
    assert (challenge["n_new"], challenge["n"], challenge["promoted"]) == (300, 150, True)
    assert (second["fit"]["n_rows"], sales.served()) == (600, 2)

    for _ in range(2):
        ok(service.http.put("/aliases/promoted/prod", json={"model": "promoted:1", "reason": "<b>Too soon"}))
    service.http.delete("/aliases/promoted/prod")
    moves = sales.moves()
    assert [(move["version"], move["key"]) for move in moves] == [(v, "local") for v in (None, 1, 2, 1)]
    assert moves[1]["reason"] == "<b>Too soon"
    assert "150 rows" in moves[2]["reason"]


def test_an_equal_is_promoted_only_if_not_worse_is_enough(series):
    sales = series()
    sales.append(month(1))
    assert sales.retrain(promote="prod")["challenge"]["promoted"] is False
    assert sales.served() == 1
    assert sales.retrain(promote="prod", promote_if="not_worse")["challenge"]["promoted"] is True
    assert sales.served() == 3


def test_a_loser_stays_out_and_says_so(series):
    sales = series()
    sales.append(pd.concat([month(1, slope=-5, n=150), month(2, n=150)]))
    second = sales.retrain(promote="prod", promote_if="not_worse")
    assert (second["challenge"]["better"], sales.served()) == (sales.first["id"], 1)
    assert "worse_than_champion" in codes(second)


def test_a_change_is_found_in_its_own_month_however_long_the_champion_has_stood(series):
    sales = series()
    sales.append(pd.concat([month(seed) for seed in (1, 2, 3)]))
    assert sales.retrain(promote="prod")["challenge"]["promoted"] is False
    sales.append(month(4, slope=4))
    challenge = sales.retrain(promote="prod")["challenge"]
    assert (challenge["n_new"], challenge["n"], challenge["promoted"]) == (1200, 150, True)


def test_rows_appended_twice_do_not_let_a_model_win_by_memory(series):
    sales = series(model={"type": "tree", "min_leaf_rows": 1, "max_depth": 40}, cv="none")
    sales.append(month(1))
    sales.append(month(1))
    challenge = sales.retrain(promote="prod")["challenge"]
    assert challenge["values"][1] == pytest.approx(challenge["values"][0])
    assert challenge["promoted"] is False


def test_the_latest_rows_go_by_the_time_of_the_split_and_all_are_fitted(series):
    sales = series(split={"time": "day", "test": 0.2}, penalty="none")
    sales.append(pd.concat([month(1, n=300)[:150], month(1, slope=9)[150:]])[::-1])
    second = sales.retrain()
    assert (second["challenge"]["n_new"], second["fit"]["n_rows"]) == (300, 600)
    assert min(second["challenge"]["values"]) > 20


def test_old_rows_are_not_new_in_another_file_or_for_having_been_held_out(series):
    sales = series(split={"test": 0.3})
    problem(sales.ask(promote="prod"), 422, "no_new_rows")
    sales.service.upload(month(0)[::-1].to_csv(index=False), name=sales.name)
    problem(sales.ask(), 422, "no_new_rows")


def test_new_rows_are_known_once_the_old_dataset_is_deleted(series):
    # Its predictions take two values, and so cannot stand for its rows.
    sales = series(month(0).assign(y=lambda rows: rows.y > 0), features=["x > 0"])
    sales.append(month(1).assign(y=lambda rows: rows.y > 0))
    sales.service.http.delete(f"/datasets/{sales.first['dataset']}")
    assert sales.retrain(dataset=sales.name)["challenge"]["n_new"] == 300


def test_a_new_class_gives_a_version_that_is_not_promoted(series):
    sales = series(month(0).assign(y=lambda rows: np.where(rows.y > 0, "up", "down")))
    sales.append(month(1).assign(y=lambda rows: np.where(rows.y > 0, "up", "flat")))
    second = sales.retrain(promote="prod", promote_if="not_worse")
    assert (second["classes"], second["challenge"]["n"], sales.served()) == (["down", "flat", "up"], 0, 1)
    assert "not_tested" in codes(second)


def test_what_cannot_be_retrained_is_refused_before_it_is_queued(series):
    sales = series()
    sales.append(month(1))
    problem(sales.ask(promote="prdo"), 404, "not_found")
    problem(sales.ask(metric="auc"), 422, "unknown_metric")
    assert len(sales.service.get("/models", name=sales.name)["items"]) == 1
    problem(sales.service.http.get(f"/aliases/{sales.name}/prod/history"), 404, "not_found")
