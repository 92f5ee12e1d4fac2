"""What the releases stored comes back in today's shape, from either database and from an export."""

import csv
import json
import math
import sqlite3
import tarfile
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command

from app.errors import usual_severity
from app.scoring.upgrades import upgrade_report
from app.settings import Settings
from app.store.database import Database
from app.store.migrate import alembic_config, migrate
from tests.service import Service, ok
from tests.store.record_release import RELEASED

DOCUMENTS = {"datasets": "profile", "models": "warnings", "analyses": "result"}
KINDS = {"regression": "linear", "tree": "tree", "forest": "forest", "network": "mlp"}
FILE_WARNINGS = [
    {"code": "na_level", "message": "'NA' is a level of 'größe\0'.", "column": "größe\0", "rows": None},
    {"code": "unparsed_values", "message": "One cell is missing.", "column": "a", "rows": [3]},
]


def unpacked(release, folder):
    """Neither release was recorded with a warning about a file, or with a quantile of a log, so those are put in."""
    with tarfile.open(RELEASED / f"{release}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    with closing(sqlite3.connect(folder / "data" / "betahat.sqlite")) as database, database:
        for dataset, profile in database.execute("SELECT id, profile FROM datasets").fetchall():
            profile = json.dumps(json.loads(profile) | {"warnings": FILE_WARNINGS})
            database.execute("UPDATE datasets SET profile = ? WHERE id = ?", [profile, dataset])
        if release == "1-7e9af15":
            as_median = """replace(report, '"loss":"squared"', '"loss":"absolute"')"""
            database.execute(f"UPDATE models SET report = {as_median} WHERE name = 'log-target'")
    return json.loads((folder / "replies.json").read_text())


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    recorded = unpacked("1-7e9af15", folder)
    with Service(folder, upload_workers=0, training_workers=0) as service:
        yield service, recorded


@pytest.mark.parametrize("release", ["1-7e9af15", "1-878a3c0"])
def test_the_migration_gives_every_warning_a_severity_and_loses_nothing(new_database, tmp_path, release):
    unpacked(release, tmp_path)
    database = Database(Settings(data_dir=tmp_path / "data", database_url=new_database()))
    with closing(sqlite3.connect(tmp_path / "data" / "betahat.sqlite")) as released:
        released.row_factory = sqlite3.Row
        before = {name: [dict(row) for row in released.execute(f"SELECT * FROM {name}")] for name in DOCUMENTS}
    if not database.is_sqlite:
        with database.write() as connection:
            command.upgrade(alembic_config(connection), "0001")
            for name, rows in before.items():
                copy = f"INSERT INTO {name} SELECT * FROM json_populate_recordset(NULL::{name}, :rows)"
                connection.execute(sa.text(copy), {"rows": json.dumps(rows)})

    migrate(database)

    with database.read() as connection:
        for name, column in DOCUMENTS.items():
            after = dict(connection.execute(sa.text(f"SELECT id, {column} FROM {name}")).all())
            n_warnings = 0
            for row in before[name]:
                expected = json.loads(row[column])
                for warning in expected if name == "models" else expected.get("warnings", []):
                    warning["severity"] = usual_severity(warning["code"])
                    n_warnings += 1
                assert json.loads(after[row["id"]]) == expected
            assert n_warnings
        for summary, report in connection.execute(sa.text("SELECT summary, report FROM models")):
            fields = json.loads(report)
            assert json.loads(summary)["kind"] == fields["kind"] == fields["spec"]["model"]["type"]
    database.engine.dispose()


def test_stored_imported_and_exported_reports_have_a_kind_and_severities(first_release):
    service, recorded = first_release
    for name, kind in KINDS.items():
        stored = service.get(f"/models/{name}")
        imported = ok(service.http.post("/models/import?name=again", json=recorded["models"][name]["export"]))
        for report in (stored, imported, service.get(f"/models/{name}/export")["report"]):
            assert (report["kind"], report["loss"]) == (kind, "squared" if kind == "linear" else None)
    exported = service.get("/models/regression/export")["report"]
    assert [warning["severity"] for warning in exported["warnings"]] == ["note"]
    of_network = {warning["code"]: warning["severity"] for warning in imported["warnings"]}
    assert of_network["no_better_than_baseline"] == "warning"
    assert None not in [model["kind"] for model in service.get("/models")["items"]]


def test_a_median_of_a_log_is_no_longer_smeared(first_release):
    service, recorded = first_release
    export = recorded["models"]["log-target"]["export"]
    assert export["model"]["smearing"] > 1.001
    export["report"]["spec"]["model"]["loss"] = "absolute"
    imported = ok(service.http.post("/models/import?name=median", json=export))
    for model in ("log-target", imported["id"]):
        reply = service.predict(model, recorded["rows"])
        assert reply["back_transformed"] == pytest.approx([math.exp(z) for z in reply["predictions"]])


def test_stored_coefficients_come_as_csv_with_their_columns_in_place(first_release):
    service, _ = first_release
    items = service.get("/models/regression/coefficients")["items"]
    reply = service.http.get("/models/regression/coefficients", headers={"Accept": "text/csv"})
    head, *rows = csv.reader(reply.text.splitlines())
    assert head[8:] == ["vif", "ci_low", "ci_high", "ratio", "importance"]
    assert [(float(row[2]), row[-1]) for row in rows] == [(item["estimate"], "") for item in items]


def test_a_baseline_that_left_out_the_offset_is_called_the_mean(first_release):
    assert "Always guessing the training mean" in first_release[0].http.get("/models/offset/report").text


@pytest.mark.parametrize(
    ("asked", "selected", "loss", "smearing"),
    [
        ("quantile", None, "quantile", 1),
        ("squared", None, "squared", 1.2),
        (None, {"model.loss": "absolute"}, "absolute", 1),
        ("quantile", {"model.loss": "huber"}, "huber", 1.2),
        (None, {"model": {"loss": "quantile"}}, "quantile", 1),
        (None, {"model": "linear"}, "squared", 1.2),
    ],
)
def test_the_loss_is_the_one_that_tuning_chose(asked, selected, loss, smearing):
    report = {"task": "regression", "spec": {"model": {"loss": asked}}, "selected": selected}
    model, report = upgrade_report({"smearing": 1.2, "predictor": {"type": "linear"}}, report)
    assert (report["loss"], model["smearing"]) == (loss, smearing)
