"""Processes that die, stop or overrun. Nothing acknowledged is lost, and no job stays running."""

import socket
from contextlib import contextmanager

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from tests.codes.provoking import confirm, provokes
from tests.servers import answers, wait_until
from tests.service import CHURN, ok, problem
from tests.thorough.support import (
    ENDLESS,
    QUICK,
    SLOW,
    busiest_job,
    on_sqlite_only,
    stored_files,
    submit,
    wait_for_death,
    wait_for_fitting,
)


def kill_alone(service):
    """Its children must go by themselves."""
    children = service.children()
    service.process.kill()
    wait_for_death(children)


@contextmanager
def commits_held_back(service):
    url = service.environment.get("BETAHAT_DATABASE_URL", f"sqlite:///{service.data_dir}/betahat.sqlite")
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.connect() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if url.startswith("sqlite") else "LOCK jobs IN EXCLUSIVE MODE")
        yield
    engine.dispose()


@on_sqlite_only
def test_a_server_killed_during_uploads_loses_only_what_it_never_acknowledged(start):
    first = start()
    for fork_server in first.process.children():
        fork_server.suspend()
    dataset = ok(first.http.post("/datasets?wait=0", content=CHURN.read_bytes()), 202)["id"]
    wait_until(lambda: first.get(f"/datasets/{dataset}")["status"] == "running", "the reading to start")
    with socket.create_connection(("127.0.0.1", httpx.URL(first.url).port)) as unfinished:
        unfinished.sendall(b"POST /datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\nx,y\n1,")
        wait_until(lambda: list(first.data_dir.glob("scratch/*/*/upload")), "the upload to begin")
        first.kill()
    second = start()
    assert second.get(f"/datasets/{dataset}", wait=60)["n_rows"] == 1000
    assert [item["id"] for item in second.get("/datasets")["items"]] == [dataset]
    assert sorted(stored_files(second)) == ["source", "table.parquet"]
    wait_until(lambda: not list(second.data_dir.glob("scratch/*/*/*")), "scratch files to go")


@on_sqlite_only
def test_workers_killed_during_the_fit_and_the_final_write_leave_the_same_model(start):
    server, first = start(training_workers=0, wait=False), start(command="worker", upload_workers=0)
    server.wait_until_up()
    dataset = server.upload(CHURN)["id"]
    model = submit(server, dataset, SLOW)
    wait_for_fitting(server, model)
    kill_alone(first)

    second = start(command="worker", upload_workers=0)
    wait_until(lambda: len(second.children()) == 2, "the second attempt")
    busiest_job(second)
    with commits_held_back(server):
        wait_until(lambda: "train.arrow" in stored_files(server), "the result's files")
        kill_alone(second)

    start(command="worker", upload_workers=0)
    survivor = server.get(f"/models/{model}", wait=100)
    wait_until(lambda: stored_files(server) == ["source", "table.parquet", "train.arrow"], "dead attempts' files to go")
    untroubled = server.train(dataset, **SLOW)
    assert server.get(f"/models/{model}/export")["model"] == server.get(f"/models/{untroubled['id']}/export")["model"]
    assert survivor["metrics"] == untroubled["metrics"]


@on_sqlite_only
@provokes("job_crashed")
def test_a_job_that_keeps_dying_fails_after_three_attempts_and_cancelling_ends_one(start):
    service = start()
    dataset = service.upload(CHURN)["id"]
    doomed = submit(service, dataset, ENDLESS)
    for _ in range(3):
        wait_for_fitting(service, doomed)
        busiest_job(service).kill()
        wait_until(lambda: service.get(f"/models/{doomed}")["status"] != "running", "the death to be noticed")
    confirm(service.get(f"/models/{doomed}", wait=60)["error"], "job_crashed")

    unwanted = submit(service, dataset, ENDLESS)
    wait_for_fitting(service, unwanted)
    job = busiest_job(service)
    problem(service.http.delete(f"/datasets/{dataset}"), 409, "in_use")
    assert service.post(f"/models/{unwanted}/cancel")["status"] == "cancelled"
    wait_for_death([job])
    assert service.http.delete(f"/datasets/{dataset}").status_code == 204


@on_sqlite_only
def test_sigterm_finishes_short_jobs_and_hands_long_ones_back(start):
    first = start(drain_seconds=6)
    dataset = first.upload(CHURN)["id"]
    long = submit(first, dataset, ENDLESS)
    wait_for_fitting(first, long)
    # Until the fork servers resume, the short job has been claimed and cannot begin.
    fork_servers, children = first.process.children(), first.children()
    for fork_server in fork_servers:
        fork_server.suspend()
    short = submit(first, dataset, QUICK)
    wait_until(lambda: first.get(f"/models/{short}")["status"] == "running", "the short job to be claimed")
    first.process.terminate()
    wait_until(lambda: not answers(f"{first.url}/ready"), "the drain to begin")
    for fork_server in fork_servers:
        fork_server.resume()
    second = start(training_workers=0, upload_workers=0)
    first.process.wait(60)
    wait_for_death(children)
    assert [second.get(f"/models/{model}")["status"] for model in (short, long)] == ["ready", "queued"]


@on_sqlite_only
@provokes("job_timed_out")
def test_a_job_over_its_time_fails_alone(start):
    service = start(job_seconds=6, training_workers=1)
    dataset = service.upload(CHURN)["id"]
    slow, quick = submit(service, dataset, ENDLESS), submit(service, dataset, QUICK)
    confirm(service.get(f"/models/{slow}", wait=100)["error"], "job_timed_out")
    assert service.get(f"/models/{quick}", wait=100)["status"] == "ready"


@on_sqlite_only
@provokes("job_out_of_memory")
def test_work_over_its_memory_fails_alone(start, tmp_path):
    flags = pa.array(np.arange(2**20) % 2 == 0)
    pq.write_table(pa.table({f"flag{number}": flags for number in range(64)}), tmp_path / "flags.parquet")
    service = start(job_memory="300MB")
    dataset = service.upload(tmp_path / "flags.parquet")["id"]
    confirm(service.http.get(f"/datasets/{dataset}/correlations?method=spearman"), "job_out_of_memory")
    assert service.train(CHURN, **QUICK)["status"] == "ready"


@on_sqlite_only
def test_a_full_queue_says_so(start):
    service = start(max_queued_jobs=1, training_workers=1)
    dataset = service.upload(CHURN)["id"]
    slow = submit(service, dataset, ENDLESS)
    wait_for_fitting(service, slow)
    quick = submit(service, dataset, QUICK)
    refused = service.http.post("/models?wait=0", json={"dataset": dataset, "target": "churned"})
    assert problem(refused, 429, "queue_full") and refused.headers["retry-after"]
    service.http.post(f"/models/{slow}/cancel").raise_for_status()
    assert service.get(f"/models/{quick}", wait=100)["status"] == "ready"


@on_sqlite_only
def test_an_upload_and_train_that_is_retried_after_a_crash_leaves_one_dataset(start_service, new_database):
    request = {
        "files": {"file": CHURN.read_bytes()},
        "data": {"target": "churned"},
        "headers": {"Idempotency-Key": "once"},
    }
    # With no worker to read it, the request waits between storing the dataset and storing the model.
    first = start_service(upload_workers=0)
    with pytest.raises(httpx.TimeoutException):
        first.http.post("/models", timeout=1, **request)
    wait_until(lambda: first.get("/datasets")["items"], "the dataset")
    first.kill()
    second = start_service()
    model = ok(second.http.post("/models?wait=100", **request), 201)
    assert [dataset["id"] for dataset in second.get("/datasets")["items"]] == [model["dataset"]]
