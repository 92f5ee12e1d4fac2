"""A dataset of several parts with real processes: every reader, S3 and Dask, a kill, a full disk and an outage."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from pyarrow.fs import FileSelector

from tests.servers import Postgres, postgres_binaries, wait_until
from tests.service import CHURN, ok, problem, require
from tests.thorough.support import on_small_disk, stored_files
from tests.thorough.test_crashes import commits_held_back
from tests.thorough.test_storage import S3_ENVIRONMENT, at

HEAD, *LINES = CHURN.read_text().splitlines(keepends=True)


def some(start, stop):
    return HEAD + "".join(LINES[start:stop])


def answers_of(service, dataset):
    """What each reader of a dataset gives."""
    model = service.train(dataset, target="churned", penalty={"l2": 0.01})
    scored = service.predict(model["id"], None, dataset=dataset, keep=["tenure"])
    evaluation = service.post(f"/models/{model['id']}/analyses", type="evaluation", dataset=dataset)["result"]
    importance = service.post(f"/models/{model['id']}/analyses", type="permutation_importance")["result"]
    curve = service.train(dataset, target="monthly_fee", features=["tenure"], cv="none")["id"]
    assert service.http.get(f"/models/{curve}/plots/fitted-curve.svg").status_code == 200
    assert service.http.get(f"/datasets/{dataset}/plots/histograms.svg").status_code == 200
    numbers = [
        [each["estimate"] for each in model["coefficients"]],
        np.ravel(scored["probabilities"]),
        [evaluation["metrics"]["log_loss"], evaluation["n_seen"], model["metrics"]["cv"]["log_loss"]],
        [each["mean"] for each in importance["inputs"]],
        np.ravel(service.get(f"/datasets/{dataset}/correlations", method="spearman")["matrix"]),
    ]
    rows = service.get(f"/datasets/{dataset}/rows", cursor=390, limit=500)
    return np.concatenate(numbers), (rows, scored["kept"], service.get(f"/datasets/{dataset}")["columns"])


def test_every_reader_takes_parts_on_s3_as_it_takes_one_file(postgres, s3, s3_endpoint, start_service, start_dask):
    with start_dask() as dask:
        service = start_service(
            database_url=postgres.new_database(),
            storage_url=f"s3://betahat/parts{at(s3_endpoint)}",
            dask_scheduler=dask.cluster.scheduler,
            environment=S3_ENVIRONMENT,
        )
        versions = [service.upload(some(0, 400))["id"]]
        for start, stop in ((400, 401), (401, 700), (700, 1000)):
            versions.append(service.upload(some(start, stop), append_to=versions[-1])["id"])
        for earlier in versions[:-1]:
            assert service.http.delete(f"/datasets/{earlier}").status_code == 204
        numbers, others = answers_of(service, versions[-1])
        expected_numbers, expected_others = answers_of(service, service.upload(CHURN)["id"])
    assert (numbers, others) == (pytest.approx(expected_numbers, abs=1e-6), expected_others)
    assert service.http.delete(f"/datasets/{versions[-1]}").status_code == 204
    left = [each.path for each in s3.get_file_info(FileSelector("betahat/parts", recursive=True)) if each.is_file]
    assert [path for path in left if any(version in path for version in versions)] == []


@pytest.mark.parametrize("engine_name", ["postgres"])
def test_two_servers_append_to_one_name_and_one_is_killed_before_its_commit(start):
    doomed, survivor = start(wait=False), start(upload_workers=0)
    doomed.wait_until_up()
    survivor.upload(some(0, 100), name="grown")

    def append(service, start):
        return ok(service.http.post("/datasets?wait=0&append_to=grown", content=some(start, start + 100)), 202)["id"]

    for fork_server in doomed.process.children():
        fork_server.suspend()
    for child in doomed.children():
        child.suspend()
    with ThreadPoolExecutor(4) as pool:
        appended = list(pool.map(append, [doomed, survivor] * 2, range(100, 500, 100)))
    wait_until(lambda: survivor.get("/datasets", status="running")["items"], "the first append to start")
    with commits_held_back(survivor):
        for child in doomed.children():
            child.resume()
        wait_until(lambda: stored_files(survivor).count("table.parquet") == 2, "its part to be stored")
        doomed.kill()

    start(command="worker")
    assert sorted(survivor.get(f"/datasets/{each}", wait=60)["n_rows"] for each in appended) == [200, 300, 400, 500]
    fees = [row["monthly_fee"] for row in survivor.get("/datasets/grown/rows", limit=1000)["items"]]
    whole = survivor.upload(some(0, 500))["id"]
    assert sorted(fees, key=str) == sorted(
        (row["monthly_fee"] for row in survivor.get(f"/datasets/{whole}/rows", limit=1000)["items"]), key=str
    )
    wait_until(
        lambda: stored_files(survivor) == ["source"] * 6 + ["table.parquet"] * 6, "the dead attempt's part to go"
    )


def test_an_append_that_fills_the_disk_leaves_the_name_as_it_was(start_service, tmp_path):
    service = start_service(prefix=on_small_disk(tmp_path / "data"))
    first = service.upload(some(0, 100), name="grown")["id"]
    many = HEAD + "".join(LINES) * 20
    filler = Path(f"/proc/{service.process.pid}/root{service.data_dir}/filler")
    disk = os.statvfs(filler.parent)
    # There is room for the upload, but not for the part that is made from it.
    filler.write_bytes(bytes(disk.f_bavail * disk.f_frsize - len(many) - 200_000))
    problem(service.http.post("/datasets?wait=100&append_to=grown", content=many), 503, "disk_full")
    assert service.get("/datasets/grown")["id"] == first

    filler.unlink()
    assert service.upload(some(100, 200), append_to="grown")["n_rows"] == 200
    assert len(service.get("/datasets/grown/rows", limit=1000)["items"]) == 200


def test_an_append_that_was_accepted_outlasts_a_database_outage(start_service):
    require("Postgres", postgres_binaries())
    with closing(Postgres()) as postgres:
        service = start_service(database_url=postgres.new_database(), lease_seconds=3)
        service.upload(some(0, 100), name="grown")
        for child in service.children():
            child.suspend()
        accepted = ok(service.http.post("/datasets?wait=0&append_to=grown", content=some(100, 200)), 202)["id"]
        wait_until(lambda: service.get("/datasets", status="running")["items"], "the append to start")
        postgres.stop()
        for child in service.children():
            child.resume()
        refused = service.http.post("/datasets?append_to=grown", content=some(200, 300))
        problem(refused, 503, "database_unavailable")
        wait_until(lambda: stored_files(service).count("table.parquet") == 2, "its part to be stored")

        postgres.start()
        wait_until(lambda: service.http.get("/datasets").is_success, "the service to recover")
        assert service.get(f"/datasets/{accepted}", wait=60)["n_rows"] == 200
        assert service.upload(some(200, 300), append_to="grown")["n_rows"] == 300
