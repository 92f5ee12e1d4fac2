"""Clients that need a runtime or an environment of their own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service import CHURN, CHURN_ROW, require

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def model(sqlite_service):
    return sqlite_service.train(CHURN, target="churned")["id"]


def test_javas_default_client(sqlite_service, model):
    require("java")
    body = json.dumps({"model": model, "rows": [CHURN_ROW]})
    output = subprocess.check_output(["java", HERE / "Predict.java", f"{sqlite_service.url}/predict", body], text=True)
    assert list(map(json.loads, output.splitlines())) == [sqlite_service.predict(model, [CHURN_ROW])] * 2


def test_a_generated_client_uploads_trains_predicts_exports_and_imports(sqlite_service, tmp_path):
    require("openapi-python-client")
    (tmp_path / "openapi.json").write_text(json.dumps(sqlite_service.get("/openapi.json")))
    (tmp_path / "settings.yaml").write_text("post_hooks: []")
    command = "openapi-python-client generate --path openapi.json --config settings.yaml --output-path client"
    done = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True, check=True)
    # It has no type for a picture, whose bytes it gives all the same.
    assert [
        line for line in (done.stdout + done.stderr).splitlines() if "WARNING" in line and "plots" not in line
    ] == []
    script = [sys.executable, HERE / "with_generated.py", sqlite_service.url, CHURN, json.dumps(CHURN_ROW)]
    linear, additive = json.loads(subprocess.check_output(script, env=os.environ | {"PYTHONPATH": tmp_path / "client"}))
    for reply in (linear, additive):
        assert reply["auc"] == sqlite_service.get(f"/models/{reply['id']}")["metrics"]["cv"]["auc"]
        assert reply["shares"] == [sqlite_service.predict(reply["id"], [CHURN_ROW])["probabilities"]] * 2


def test_mlservers_pandas_codec(sqlite_service, model):
    require("mlserver")
    python = Path(shutil.which("mlserver")).resolve().with_name("python")
    rows = [CHURN_ROW, CHURN_ROW | {"tenure": "40"}, CHURN_ROW | {"plan": "pro", "monthly_fee": None}]
    url = f"{sqlite_service.url}/v2/models/{model}/infer"
    frame = json.loads(subprocess.check_output([python, HERE / "with_mlserver.py", url, json.dumps(rows)]))
    expected = sqlite_service.predict(model, rows)
    no, yes = map(list, zip(*expected["probabilities"], strict=True))
    assert frame == {"predict": expected["predictions"], "predict_proba_no": no, "predict_proba_yes": yes}
