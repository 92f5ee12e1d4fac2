import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pytest

from betahat import BetahatWarning, Client, ServiceError
from tests.service import CHURN, CHURN_ROW


@pytest.fixture(scope="module")
def client(sqlite_service):
    with Client(sqlite_service.url) as own:
        yield own


@pytest.fixture(scope="module")
def model(client):
    return client.train(CHURN, "churned", name="from-python")


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv, pyarrow.csv.read_csv])
def test_a_frame_gives_the_files_model_and_gets_its_own_kind_back(client, model, sqlite_service, read):
    frame = read(CHURN)
    own = client.train(frame, target="churned")
    assert own.json["coefficients"] == model.json["coefficients"]
    predicted, coefficients = own.predict(frame, keep=["plan"]), own.coefficients()
    assert type(predicted) is type(coefficients) is type(frame)
    expected = sqlite_service.post("/predict", model=model.id, dataset=model.json["dataset"])
    assert np.array(predicted["probability_yes"]).tolist() == [yes for _, yes in expected["probabilities"]]
    assert np.array(predicted["plan"]).tolist() == np.array(frame["plan"]).tolist()
    assert np.array(coefficients["ci_low"]).tolist() == [each["ci"][0] for each in model.json["coefficients"]]


def test_predictions_keep_a_frames_index_and_a_named_index_is_a_column(client, model):
    frame = pd.read_csv(CHURN)
    some = frame[frame.tenure > 60]
    pd.testing.assert_frame_equal(model.predict(some), model.predict(frame).loc[some.index])
    assert model.predict(some.set_index("plan")).prediction.tolist() == model.predict(some).prediction.tolist()


def test_rows_datasets_and_options(client, model, sqlite_service):
    assert client.predict("from-python", [CHURN_ROW], threshold=0.99).prediction.tolist() == ["no"]
    fee = client.train(client.upload(CHURN, types={"support_calls": "categorical"}), formula="monthly_fee ~ plan")
    assert client.model(fee.id).metrics == fee.metrics
    table = fee.predict([{"plan": "pro"}], interval=0.9, explain=True)
    expected = sqlite_service.predict(fee.id, [{"plan": "pro"}], interval=0.9)
    assert table[["interval_low", "interval_high"]].to_numpy().tolist() == expected["intervals"]
    assert table.base[0] + table.contribution_plan[0] == pytest.approx(table.prediction[0])


def test_effects_are_a_table_for_each_term(client, sqlite_service):
    curved = client.train(CHURN, "churned", model={"type": "additive", "pairs": [["plan", "tenure"]]}, cv="none")
    tables = curved.effects()
    items = {item["term"]: item for item in sqlite_service.get(f"/models/{curved.id}/effects")["items"]}
    assert list(tables) == list(items)
    assert tables["tenure"].effect.tolist() == items["tenure"]["effect"]
    pair = next(item for item in items.values() if len(item["axes"]) == 2)
    by_place = tables[pair["term"]].set_index(pair["axes"]).effect
    assert by_place[pair["values"][0][1], pair["values"][1][2]] == pair["effect"][1][2]
    assert "tenure" in repr(curved)


def test_problems_are_raised_and_warnings_are_warned(client, model):
    with pytest.raises(ServiceError, match="Did you mean 'churned'") as raised:
        client.train(CHURN, "churn")
    assert (raised.value.code, raised.value.status) == ("unknown_column", 422)
    with pytest.warns(BetahatWarning, match="unseen_level") as caught:
        model.predict([CHURN_ROW | {"plan": "gold"}])
    assert caught[0].filename == __file__


def test_a_notebook_gets_the_summary_with_names_as_text_and_a_progress_bar(sqlite_service, capsys):
    table = {"<b>x</b>": np.arange(50) % 7, "y": np.arange(50) % 7 + np.cos(np.arange(50)) * 3}
    html = Client(sqlite_service.url, progress=True).train(table, "y")._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in html
    assert "Cross-validated" in html
    assert "uploading" in capsys.readouterr().err


def test_importing_it_loads_no_server_code_and_no_library_of_frames():
    check = "import sys, betahat; print({'app', 'numpy', 'pyarrow', 'pandas', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
