"""The routine of a live model, from Python and from the command line."""

import json
import subprocess
from datetime import date

import numpy as np
import pandas as pd
import pytest

from betahat import BetahatNote, Client, ServiceError
from tests.client.test_command_line import run  # noqa: F401
from tests.service import BETAHAT


def month(number, slope):
    chance = np.random.default_rng(number)
    x = chance.normal(size=100)
    keys = [f"0{number}{row:02}" for row in range(100)]
    return pd.DataFrame({"id": keys, "day": f"2026-0{number}-15", "x": x, "y": slope * x + chance.normal(size=100)})


def promoted_model(client, name):
    model = client.train(client.upload(month(1, 1), name=name), "y", features=["x"], name=name)
    client.put(f"/aliases/{name}/prod", model=model.id)
    return model


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
def test_from_python(sqlite_service):
    client = Client(sqlite_service.url)
    first = promoted_model(client, "verbs")
    log = client.start_log("verbs", "id", time="day")
    later = pd.concat([month(2, 5), month(3, 5)])
    predicted = client.predict("verbs", later.drop(columns="y"))["prediction"]
    assert log.post_outcomes(later[["id", "y"]][:100])["n_matched"] == 100
    assert [each.json["n_rows"] for each in client.logs() if each.name == "verbs"] == [200]

    performance = log.performance(by="month")
    months = performance.frame()
    assert months["period"].tolist() == [date(2026, 2, 1), date(2026, 3, 1)]
    assert months["mae"].tolist() == pytest.approx([(later["y"] - predicted)[:100].abs().mean(), np.nan], nan_ok=True)
    assert "2026-02-01" in repr(performance)

    log.to_dataset(append_to="verbs")
    with pytest.warns(BetahatNote, match="nothing_new"):
        log.to_dataset(append_to="verbs")
    grown = client.append("verbs", month(4, 5))
    second = client.retrain("verbs", promote="prod")
    assert (second.json["dataset"], second.json["fit"]["n_rows"]) == (grown, 300)
    assert "better beyond chance.\nIt was promoted." in repr(second)
    assert [move["model"] for move in client.alias_history("verbs", "prod")] == [second.id, first.id]

    log.delete()
    with pytest.raises(ServiceError, match="no log"):
        client.log("verbs")


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
def test_from_the_command_line(run, sqlite_service, tmp_path):  # noqa: F811
    promoted_model(Client(sqlite_service.url), "shell-verbs")
    february, march = tmp_path / "february.csv", tmp_path / "march.csv"
    month(2, 5).to_csv(february, index=False)
    month(3, 5).to_csv(march, index=False)

    run("logs", "start", "shell-verbs", "--key", "id", "--time", "day", "--keep-days", 30)
    run("predict", "shell-verbs", february)
    assert run("logs", "outcomes", "shell-verbs", february).startswith("Matched 100 outcomes")
    assert "100 matched no prediction" in run("logs", "outcomes", "shell-verbs", march)
    assert ["shell-verbs", "id", "day", "30", "100", "100", "0"] in map(str.split, run("logs", "list").splitlines())
    assert "Warning (degraded)" in run("logs", "performance", "shell-verbs", "--by", "month")

    logged = run("logs", "dataset", "shell-verbs", "--append-to", "shell-verbs").strip()
    assert json.loads(run("append", logged, march, "--json"))["n_rows"] == 300
    assert "It was promoted." in run("retrain", "shell-verbs", "--promote", "prod")
    assert "Append new rows" in run("retrain", "shell-verbs", status=1)
    assert [line.split()[1] for line in run("history", "shell-verbs@prod").splitlines()[3:]] == ["2", "1"]
    run("logs", "delete", "shell-verbs")
    assert "shell-verbs" not in run("logs", "list")


def test_rows_may_be_piped_in(sqlite_service):
    first = sqlite_service.upload("x,y\n1,2\n")["id"]
    command = [BETAHAT, "append", first, "/dev/stdin", "--url", sqlite_service.url]
    grown = subprocess.run(command, input="y,x\n4,3\n", capture_output=True, text=True, check=True).stdout.strip()
    assert sqlite_service.get(f"/datasets/{grown}/rows")["items"] == [{"x": 1, "y": 2}, {"x": 3, "y": 4}]
