import csv
import io
import json
import signal
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from app.cli import cli
from tests.servers import free_ports, wait_until
from tests.service import BETAHAT, CHURN, as_csv


@pytest.fixture(scope="module")
def run(sqlite_service):
    def invoke(*arguments, status=0, **environment):
        defaults = {"BETAHAT_URL": sqlite_service.url, "BETAHAT_API_KEY": None, "COLUMNS": "120"}
        result = CliRunner().invoke(cli, list(map(str, arguments)), env=defaults | environment, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status else result.stdout

    return invoke


@pytest.fixture(scope="module")
def model(run):
    return json.loads(run("train", CHURN, "--target", "churned", "--json"))


def test_train_prints_a_summary(run, sqlite_service):
    output = run("train", CHURN, "--target", "churned", "--name", "from-shell")
    model = sqlite_service.get("/models/from-shell")
    assert output.startswith(f"Trained from-shell:1 ({model['id']})")
    auc = ["auc", *(f"{model['metrics'][rows]['auc']:.4g}" for rows in ("cv", "train", "baseline"))]
    assert auc in [line.split() for line in output.splitlines()]
    assert "plan=pro" in output


def test_json_is_the_model(model, sqlite_service):
    assert model == sqlite_service.get(f"/models/{model['id']}")


def test_a_spec_file_and_reading_options(run, tmp_path):
    spec = tmp_path / "spec.json"
    spec.write_text(json.dumps({"target": "monthly_fee", "features": ["support_calls"]}))
    options = json.dumps({"types": {"support_calls": "categorical"}, "header": True})
    model = json.loads(run("train", CHURN, "--spec", spec, "--options", options, "--json"))
    assert [(one["name"], one["type"]) for one in model["inputs"]] == [("support_calls", "categorical")]
    assert "with a mean of" in run("predict", model["id"], CHURN)


def test_predict_in_each_form(run, model, sqlite_service):
    expected = sqlite_service.post("/predict", model=model["id"], dataset=model["dataset"], threshold=0.3)
    asked = ("predict", model["id"], CHURN, "--threshold", 0.3, "--keep", "plan", "--keep", "tenure")
    assert json.loads(run(*asked, "--json"))["probabilities"] == expected["probabilities"]
    rows = list(csv.DictReader(io.StringIO(run(*asked, "--csv"))))
    assert [row["prediction"] for row in rows] == expected["predictions"]
    assert {"plan", "tenure"} <= set(rows[0])
    summary = run(*asked)
    assert f"yes: {expected['predictions'].count('yes')}" in summary
    assert "These are the first 20 rows" in summary


def test_a_bad_row_stops_it_unless_skipped(run, model, tmp_path):
    file = tmp_path / "new.csv"
    file.write_text("plan,tenure,monthly_fee,support_calls\nbasic,3,29,4\npro,long,29,4\n")
    assert "'long'" in run("predict", model["id"], file, status=1)
    output = run("predict", model["id"], file, "--skip-bad-rows")
    assert "Predicted 1 of 2 rows" in output
    assert "Warning (" in output


def test_names_are_neither_markup_nor_escape_sequences(run, tmp_path):
    file, name = tmp_path / "odd.csv", "[bold]a[/x]:smile:\x1b[2Jb"
    file.write_text(as_csv({name: [row % 7 for row in range(40)], "y": [row % 7 + row / 50 for row in range(40)]}))
    for output in (run("train", file, "--target", "y"), run("train", file, "--target", "[bold]a", status=1)):
        assert "[bold]a[/x]:smile:\\x1b[2Jb" in output
        assert "\x1b" not in output


@pytest.mark.parametrize("field", ["data", "options"])
def test_a_stray_field_of_a_spec_is_named(run, tmp_path, field):
    spec = tmp_path / "spec.json"
    spec.write_text(json.dumps({"target": "churned", field: "churn.csv"}))
    assert field in run("train", CHURN, "--spec", spec, status=1)


def test_failures_are_messages(run, tmp_path):
    assert "Did you mean 'churned'?" in run("train", CHURN, "--target", "churn", status=1)
    assert "There is no model 'nothing'" in run("predict", "nothing", CHURN, status=1)
    assert "Did you mean 'header'?" in run("train", CHURN, "--target", "x", "--options", '{"heder": 1}', status=1)
    assert "Name the column" in run("train", CHURN, status=2)
    (port,) = free_ports(1)
    assert "no answer from" in run("predict", "churn", CHURN, "--url", f"http://127.0.0.1:{port}", status=1)


def test_an_interrupt_cancels_the_training(sqlite_service, tmp_path):
    spec = tmp_path / "spec.json"
    spec.write_text(json.dumps({"model": {"type": "forest", "n_trees": 2000}, "cv": {"folds": 100, "repeats": 5}}))
    command = [BETAHAT, "train", CHURN, "--target", "churned", "--name", "interrupted", "--spec", spec]

    def is_followed():
        models = sqlite_service.get("/models", name="interrupted")["items"]
        return models and f"/models/{models[0]['id']}" in sqlite_service.log.read_text()

    def as_in_a_terminal():
        """A shell's background jobs ignore SIGINT, and so would their children."""
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command += ["--url", sqlite_service.url]
    with subprocess.Popen(command, env=sqlite_service.environment, preexec_fn=as_in_a_terminal) as process:
        try:
            wait_until(is_followed, "the client")
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert sqlite_service.get("/models/interrupted")["status"] == "cancelled"


def test_the_clients_load_nothing_heavy():
    check = "import sys, app.cli, app.terminal; print({'numpy', 'fastapi', 'sqlalchemy', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
