"""A live model's report: its metrics, its drift, and what moved its score."""

import numpy as np
import pandas as pd
import pytest

from tests.service import ok


def customers(month, n=400, *, slope=1.0, older=0.0):
    random = np.random.default_rng(month)
    age, fee = random.normal(older, 1, n), random.normal(size=n)
    plan = random.choice(["basic", "plus"], n)
    z = 2 * slope * np.sin(age) + fee + (plan == "plus")
    return pd.DataFrame(
        {
            "id": [f"{month}-{row}" for row in range(n)],
            "seen": pd.Timestamp(2026, max(month, 1), 1) + pd.to_timedelta(random.integers(28, size=n), "D"),
            "age": age,
            "fee": fee,
            "plan": plan,
            "spent": z + random.normal(size=n),
            "left": np.where(z + random.logistic(size=n) > 0, "yes", "no"),
            "tier": pd.cut(z + random.normal(size=n), [-np.inf, -1, 1, np.inf], labels=["a", "b", "c"]),
            "visits": random.poisson(np.exp(age + fee / 2)),
        }
    )


class Live:
    def __init__(self, service, name, target, **spec):
        self.service, self.name, self.target = service, name, target
        spec = {"target": target, "name": name, "features": ["age", "fee", "plan"]} | spec
        self.model = service.train(customers(0, 1000).to_csv(index=False), **spec)
        ok(service.http.put(f"/logs/{name}", json={"key": "id", "time": "seen"}))

    def serve(self, rows, labelled=slice(None), **options):
        inputs = rows.drop(columns=self.target).astype({"seen": str}).to_dict("records")
        reply = self.service.predict(self.name, inputs, **options)
        if len(outcomes := rows[labelled]):
            self.service.post(f"/logs/{self.name}/outcomes", rows=outcomes[["id", self.target]].to_dict("records"))
        return reply

    def report(self, by="month"):
        return self.service.get(f"/logs/{self.name}/performance", by=by)

    def gauges(self):
        lines = self.service.http.get("/metrics").text.splitlines()
        return dict(line.rsplit(" ", 1) for line in lines if f'log="{self.name}"' in line)


def codes(report):
    return [warning["code"] for warning in report["warnings"]]


@pytest.mark.parametrize("target", ["spent", "left", "tier"])
def test_a_periods_metrics_are_those_of_an_evaluation_of_its_labelled_rows(sqlite_service, target):
    live = Live(sqlite_service, f"measured-{target}", target)
    january = customers(1)
    live.serve(january, labelled=slice(100))
    live.serve(customers(2), labelled=slice(0))
    first, second = live.report()["items"]

    dataset = sqlite_service.upload(january[:100].to_csv(index=False))["id"]
    expected = sqlite_service.post(f"/models/{live.name}/analyses", type="evaluation", dataset=dataset)["result"]
    scalars = {name: value for name, value in expected["metrics"].items() if not isinstance(value, list)}
    assert {name: first["metrics"][name] for name in scalars} == pytest.approx(scalars)
    assert (first["period"], first["n"], first["share_labelled"]) == ("2026-01-01", 400, 0.25)
    assert (second["n_labelled"], second["metrics"], second["mean_actual"], second["degraded"]) == (0, None, None, None)
    if target == "tier":
        assert first["mean_actual"] == pytest.approx(list(january.tier[:100].value_counts(normalize=True).sort_index()))


@pytest.mark.parametrize("volume", [{"exposure": "exp(age)"}, {"offset": "age"}], ids=["exposure", "offset"])
def test_rates_are_ranked_as_in_an_evaluation(sqlite_service, volume):
    name = f"rated-{next(iter(volume))}"
    live = Live(sqlite_service, name, "visits", features=["fee", "plan"], model={"loss": "poisson"}, **volume)
    live.serve(customers(1))
    (item,) = live.report()["items"]
    dataset = sqlite_service.upload(customers(1).to_csv(index=False))["id"]
    expected = sqlite_service.post(f"/models/{name}/analyses", type="evaluation", dataset=dataset)["result"]
    assert item["metrics"] == pytest.approx(expected["metrics"])


def test_a_change_of_the_truth_degrades_and_a_change_of_an_input_shifts(service):
    live = Live(service, "watched", "spent", model="additive")
    live.serve(customers(1))
    steady = live.report()
    assert (codes(steady), steady["latest"]["degraded"], steady["latest"]["shifted"]) == ([], False, [])

    moved = live.serve(customers(3, older=1))["predictions"]
    live.serve(customers(5, slope=0))
    report = live.report()
    assert [item["degraded"] for item in report["items"]] == [False, False, True]
    assert [[each["name"] for each in item["drift"] if each["shifted"]] for item in report["items"]] == [
        [],
        ["age"],
        [],
    ]
    assert codes(report) == ["degraded"]
    gauges = live.gauges()
    assert gauges['betahat_log_degraded{log="watched"}'] == "1.0"
    assert float(gauges['betahat_log_loss{log="watched",metric="mse"}']) == pytest.approx(report["items"][2]["loss"])

    shifts = report["items"][1]["score_shifts"]
    assert shifts[0]["name"] == "age"
    assert sum(each["shift"] for each in shifts) == pytest.approx(np.mean(moved) - customers(0, 1000).spent.mean())


def test_weeks_start_on_monday_and_dates_never_count_as_shifted(sqlite_service):
    live = Live(sqlite_service, "weekly", "spent", features=["fee", "seen"], cv="none")
    live.serve(customers(3))
    report = live.report("week")
    assert [item["period"] for item in report["items"]][:2] == ["2026-02-23", "2026-03-02"]
    assert sum(item["n"] for item in report["items"]) == 400
    assert (report["latest"]["shifted"], codes(report)) == ([], ["loss_not_judged"])


def test_a_deleted_versions_predictions_are_still_scored(sqlite_service):
    live = Live(sqlite_service, "forgotten", "left")
    assert (live.report()["items"], live.report()["latest"]) == ([], None)
    live.serve(customers(1))
    (before,) = live.report()["items"]
    sqlite_service.http.delete(f"/models/{live.model['id']}")
    (after,) = live.report()["items"]
    assert (after["metrics"], after["drift"]) == (before["metrics"], None)
