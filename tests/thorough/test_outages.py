"""The database goes away, the disk fills up, and a backup is restored."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

from tests.codes.provoking import confirm, provokes
from tests.servers import Postgres, postgres_binaries, wait_until
from tests.service import CHURN, CHURN_ROW, require
from tests.thorough.support import SLOW, on_small_disk, on_sqlite_only, submit, wait_for_fitting


@provokes("database_unavailable")
def test_loaded_models_predict_through_a_postgres_restart_and_all_recovers(start_service):
    require("Postgres", postgres_binaries())
    with closing(Postgres()) as postgres:
        service = start_service(database_url=postgres.new_database(), cache_grace_seconds=5, model_cache_size=1)
        evicted = service.train(CHURN, target="churned")
        service.predict(evicted["id"], [CHURN_ROW])
        service.train(evicted["dataset"], target="churned", name="churn")
        service.http.headers["Authorization"] = f"Bearer {service.run('keys', 'create', '--role', 'write')}"
        before = service.predict("churn", [CHURN_ROW])
        running = submit(service, evicted["dataset"], SLOW)
        wait_for_fitting(service, running)

        def predicting(model):
            return service.http.post("/predict", json={"model": model, "rows": [CHURN_ROW]})

        postgres.stop()
        assert predicting("churn").json() == before
        for reply in (service.http.get("/models"), service.http.get("/ready"), predicting(evicted["id"])):
            confirm(reply, "database_unavailable")
        assert service.get("/health") == {"status": "ok"}
        wait_until(lambda: predicting("churn").status_code == 503, "the cached key to expire")

        postgres.start()
        wait_until(lambda: predicting("churn").status_code == 200, "the service to recover")
        assert service.get(f"/models/{running}", wait=100)["status"] == "ready"


@on_sqlite_only
@provokes("disk_full")
def test_a_full_disk_is_a_clear_error_that_costs_nothing(start, tmp_path):
    service = start(prefix=on_small_disk(tmp_path / "data"))
    model = service.train(CHURN, target="churned")
    for too_large in ("x,y\n" + "1,2\n" * 2_000_000, "x,y\n" + "1,2\n" * 400_000):
        confirm(service.http.post("/datasets", content=too_large), "disk_full")
    assert service.predict(model["id"], [CHURN_ROW])["predictions"] == ["yes"]
    assert service.train(CHURN, target="churned")["metrics"] == model["metrics"]


def test_a_backup_taken_while_serving_restores_everything(service, churn, new_database, start_service, tmp_path):
    """The steps of docs/operations.md: the database first, then the files."""
    (tmp_path / "data").mkdir()
    if restored_url := new_database():
        dump, binaries = tmp_path / "betahat.dump", postgres_binaries()
        subprocess.run(
            [binaries / "pg_dump", "-Fc", "-f", dump, service.environment["BETAHAT_DATABASE_URL"]], check=True
        )
        subprocess.run([binaries / "pg_restore", "-d", restored_url, dump], check=True)
    else:
        with closing(sqlite3.connect(service.data_dir / "betahat.sqlite")) as connection:
            connection.execute("VACUUM INTO ?", [str(tmp_path / "data" / "betahat.sqlite")])
    shutil.copytree(service.data_dir / "files", tmp_path / "data" / "files")
    restored = start_service(database_url=restored_url)
    for path in (f"/models/{churn['id']}", "/models/churn/roc", f"/datasets/{churn['dataset']}/rows"):
        assert restored.get(path) == service.get(path)
    assert restored.predict("churn", [CHURN_ROW]) == service.predict("churn", [CHURN_ROW])
