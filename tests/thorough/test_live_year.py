"""A year of the manual's monthly routine, with and without a change in July."""

import numpy as np
import pandas as pd
import pytest

from tests.service import ok


def customers(month, n, *, changed=False):
    """After the change, fees are higher, and it is the loyal who leave."""
    random = np.random.default_rng(month)
    tenure, fee = random.uniform(0, 60, n), random.normal(65 if changed else 50, 10, n)
    plan = random.choice(["basic", "plus", "pro"], n)
    z = (30 - tenure) / (-15 if changed else 15) + (fee - 50) / 20 - (plan == "pro") - 0.5
    return pd.DataFrame(
        {
            "customer": [f"{month:02}{row:04}" for row in range(n)],
            "day": [f"2026-{max(month, 1):02}-{1 + row * 28 // n:02}" for row in range(n)],
            "tenure": tenure.round(),
            "fee": fee.round(2),
            "plan": plan,
            "churned": np.where(z + random.logistic(size=n) > 0, "yes", "no"),
        }
    )


def live_for_a_year(service, name, change_in):
    """Each month's report, and the version that its retraining made."""

    def post_file(path, frame):
        return ok(service.http.post(path, files={"file": frame.to_csv(index=False)}))

    service.upload(customers(0, 1500).drop(columns="day").to_csv(index=False), name=name)
    service.post("/models", dataset=name, target="churned", name=name, model="auto")
    ok(service.http.put(f"/logs/{name}", json={"key": "customer", "time": "day"}))
    months = []
    for month in range(1, 13):
        rows = customers(month, 600, changed=month >= change_in)
        post_file(f"/models/{name}/predict", rows.drop(columns="churned"))
        labelled = rows.sample(frac=0.9, random_state=month)[["customer", "churned"]]
        assert post_file(f"/logs/{name}/outcomes", labelled)["n_matched"] == 540
        report = service.get(f"/logs/{name}/performance")
        assert service.post("/datasets", log=name, append_to=name)["n_rows"] == 1500 + 540 * month
        months.append((report, service.post(f"/models/{name}/retrain", promote="prod")))
    return months


@pytest.mark.parametrize("engine_name", ["sqlite"])
def test_a_steady_year_is_quiet(service):
    for report, _ in live_for_a_year(service, "steady", change_in=13):
        assert report["warnings"] == []
        assert not any(each["shifted"] for item in report["items"] for each in item["drift"])
        assert {item["share_labelled"] for item in report["items"]} == {0.9}


@pytest.mark.parametrize("engine_name", ["postgres"])
def test_a_change_in_july_is_noticed_and_repaired(service):
    months = live_for_a_year(service, "changing", change_in=7)
    assert not any(report["warnings"] for report, _ in months[:6])
    july, retrained = months[6]
    assert (july["latest"]["degraded"], july["latest"]["shifted"]) == (True, ["fee"])
    assert july["items"][-1]["score_shifts"][0]["name"] == "fee"
    assert retrained["challenge"]["promoted"]
    losses = [item["loss"] for item in months[-1][0]["items"]]
    assert losses[-1] < 0.75 * losses[6]
    assert service.get("/aliases/changing/prod/history")["items"][0]["version"] >= retrained["version"]
