"""Storage that is wrong or silent, and datasets that go while they are read."""

import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyarrow.fs import FileSelector

from tests.servers import S3_KEYS, answers, wait_until
from tests.service import BETAHAT, CHURN, ok, problem

S3_ENVIRONMENT = S3_KEYS | {"AWS_EC2_METADATA_DISABLED": "true"}


def at(endpoint):
    return f"?endpoint_override={endpoint}&scheme=http&region=us-east-1"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("s4://betahat:hunter2@betahat%s", "must be"),
        ("s3:/betahat%s", "must be"),
        ("s3://%s", "must be"),
        ("s3://betahat%s&no_such=hunter2", "must be"),
        ("s3://absent%s", "does not exist"),
        ("s3://betahat:hunter2@betahat%s", "credentials"),
        (f"{CHURN}/files%.0s", "Not a directory"),
    ],
)
def test_wrong_storage_stops_the_start_with_a_sentence(s3, s3_endpoint, tmp_path, url, cause):
    command = [BETAHAT, "serve", "--port", "0", "--data-dir", tmp_path, "--storage-url", url % at(s3_endpoint)]
    done = subprocess.run(command, env=os.environ | S3_ENVIRONMENT, capture_output=True, text=True, timeout=60)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, cause in line, "hunter2" in line) == (1, True, False), line


def test_silent_storage_fails_readiness_and_holds_up_nothing_else(start_service):
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor(20) as pool:
        url = "s3://betahat" + at(f"127.0.0.1:{silent.getsockname()[1]}")
        service = start_service(storage_url=url, environment=S3_ENVIRONMENT, wait=False)
        wait_until(lambda: answers(f"{service.url}/health"), "the service")
        upload = pool.submit(service.http.post, "/datasets", content="a,b\n1,2\n", timeout=60)
        for reply in pool.map(lambda _: service.http.get("/ready", timeout=8), range(19)):
            problem(reply, 503, "storage_unavailable")
        assert service.get("/models")["items"] == []
        problem(upload.result(), 503, "storage_unavailable")
    assert "File storage does not answer" in service.log.read_text()


@pytest.mark.parametrize("place", ["directory", "s3"])
def test_reading_again_cancelling_and_deleting_log_no_fault_and_leave_no_file(request, postgres, start_service, place):
    settings = {"database_url": postgres.new_database()}
    if place == "s3":
        s3, endpoint = request.getfixturevalue("s3"), request.getfixturevalue("s3_endpoint")
        settings |= {"storage_url": f"s3://betahat/again{at(endpoint)}", "environment": S3_ENVIRONMENT}
    service = start_service(**settings)
    head, _, rows = CHURN.read_text().partition("\n")
    first = service.upload(f"{head}\n{rows * 100}")

    def read_again():
        return ok(service.http.post("/datasets?wait=0", json={"from": first["id"]}))["id"]

    def delete(dataset):
        assert service.http.delete(f"/datasets/{dataset}").status_code == 204

    def stored():
        if place == "s3":
            return [
                each.path for each in s3.get_file_info(FileSelector("betahat/again", recursive=True)) if each.is_file
            ]
        return list(service.data_dir.glob("files/*/*/*"))

    # From before the job starts until it is about to end.
    for step in range(24):
        again = read_again()
        time.sleep(step * 0.01)
        if step % 2:
            assert service.post(f"/datasets/{again}/cancel")["status"] in ("cancelled", "ready")
        delete(again)
    last = read_again()
    delete(first["id"])
    assert service.get(f"/datasets/{last}", wait=100)["n_rows"] == first["n_rows"]
    delete(last)
    wait_until(lambda: not stored(), "the files to go")
    entries = [json.loads(line) for line in service.log.read_text().splitlines()]
    assert [entry for entry in entries if entry["level"] != "info"] == []
    assert "withdrawn" in {entry.get("outcome") for entry in entries}
