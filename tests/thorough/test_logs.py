"""Prediction logs through kills, outages, a full disk and a restore, and on replicas that share S3."""

import shutil
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from pyarrow.fs import FileSelector

from tests.servers import Postgres, postgres_binaries, wait_until
from tests.service import ok, problem, require
from tests.services.support import LINE
from tests.thorough.support import on_small_disk
from tests.thorough.test_storage import S3_ENVIRONMENT, at

SECRET = "customer-4711"


def start_log(service):
    service.train(LINE, target="y", name="line", penalty="none", cv="none")
    return ok(service.http.put("/logs/line", json={"key": "id"}))


def predict(service, *keys):
    service.predict("line", [{"id": f"{SECRET}-{key}", "x": 1} for key in keys])


def label(service, *keys):
    return service.http.post("/logs/line/outcomes", json={"rows": [{"id": f"{SECRET}-{key}", "y": 3} for key in keys]})


def counts(service):
    log = service.get("/logs/line")
    return log["n_rows"], log["n_labelled"], log["n_dropped"]


def test_kills_and_a_database_outage_lose_nothing_but_the_last_second(start_service):
    require("Postgres", postgres_binaries())
    with closing(Postgres()) as postgres:
        url = postgres.new_database()
        service = start_service(database_url=url)
        start_log(service)
        predict(service, 1, 2)
        postgres.stop()
        predict(service, 3)
        problem(label(service, 3), 503, "database_unavailable")
        postgres.start()
        wait_until(lambda: service.http.get("/logs/line").is_success, "the service to recover")
        assert ok(label(service, 1, 3))["n_matched"] == 2

        postgres.stop()
        predict(service, 4, 5)
        time.sleep(1)
        service.kill()
        postgres.start()
        again = start_service(database_url=url)
        wait_until(lambda: counts(again) == (5, 2, 0), "the stored rows to be found")
        assert SECRET not in service.log.read_text() + again.log.read_text() + again.http.get("/metrics").text


def test_a_stop_loses_nothing_and_a_backup_outlasts_a_merge(start_service, tmp_path):
    service = start_service(cleanup_seconds=0.2)
    log = start_log(service)
    for key in range(15):
        predict(service, key)
        counts(service)
    ok(label(service, 0))

    backup = tmp_path / "backup"
    backup.mkdir()
    with closing(sqlite3.connect(service.data_dir / "betahat.sqlite")) as connection:
        connection.execute("VACUUM INTO ?", [str(backup / "betahat.sqlite")])
        predict(service, 15)
        merged = "SELECT count(*) FROM log_parts WHERE replaced_at IS NOT NULL"
        wait_until(lambda: connection.execute(merged).fetchone() == (16,), "a merge")
        predict(service, 16)
        service.process.terminate()
        service.process.wait()
        assert connection.execute("SELECT n_recorded FROM logs WHERE id = ?", [log["id"]]).fetchone() == (17,)
    shutil.copytree(service.data_dir / "files", backup / "files")

    restored = start_service(data_dir=backup, cleanup_seconds=0.2)
    wait_until(lambda: counts(restored) == (17, 1, 0), "the later rows to be found")
    assert ok(label(restored, *range(17)))["n_matched"] == 17
    restored.kill()
    assert counts(start_service(data_dir=backup)) == (17, 17, 0)


def test_a_full_disk_drops_rows_and_counts_them_and_fails_no_prediction(start_service, tmp_path):
    service = start_service(prefix=on_small_disk(tmp_path / "data"))
    start_log(service)
    predict(service, 1)
    ok(label(service, 1))
    filler = Path(f"/proc/{service.process.pid}/root{service.data_dir}/filler")
    subprocess.run(["dd", "if=/dev/zero", f"of={filler}", "bs=4096"], capture_output=True)
    predict(service, 2, 3)
    assert counts(service) == (1, 1, 2)
    assert 'betahat_log_dropped_rows_total{log="line"} 2.0' in service.http.get("/metrics").text
    problem(label(service, 1), 503, "disk_full")

    filler.unlink()
    predict(service, 4)
    assert ok(label(service, 2, 4))["unmatched"] == [f"{SECRET}-2"]
    assert counts(service) == (2, 2, 2)
    assert SECRET not in service.log.read_text()


def test_replicas_share_a_log_on_s3(postgres, s3, s3_endpoint, start_service, tmp_path):
    shared = {"database_url": postgres.new_database(), "storage_url": f"s3://betahat/logs{at(s3_endpoint)}"}
    shared |= {"environment": S3_ENVIRONMENT, "cleanup_seconds": 0.5}
    replicas = [start_service(data_dir=tmp_path / name, **shared) for name in "ab"]
    log = start_log(replicas[0])
    time.sleep(1)

    def serve(number):
        own, other = replicas[number % 2], replicas[1 - number % 2]
        for key in range(10 * number, 10 * number + 10):
            predict(own, key)
            counts(own)
        # The last key is also labelled by another caller, at about the same time.
        predict(own, f"last-{number}")
        return ok(label(other, f"last-{number}", *range(10 * number, 10 * number + 10), 10 * (number // 2)))

    with ThreadPoolExecutor(4) as pool:
        assert [reply["n_matched"] for reply in pool.map(serve, range(4))] == [12] * 4
    assert [counts(replica) for replica in replicas] == [(44, 44, 0)] * 2

    def stored():
        return [file for file in s3.get_file_info(FileSelector("betahat/logs", recursive=True)) if file.is_file]

    ok(replicas[1].http.put("/logs/line", json={"key": "id", "keep_days": 1e-6}))
    wait_until(lambda: counts(replicas[0]) == (0, 0, 0), "the rows to expire")
    assert any(log["id"] in file.path for file in stored())
    assert not any('"error"' in replica.log.read_text() for replica in replicas)
    replicas[0].http.delete("/logs/line")
    assert not any(log["id"] in file.path for file in stored())
