"""Whole services past one job's memory: streamed, and on Dask with their files on S3."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.codes.provoking import confirm, provokes
from tests.servers import S3_KEYS, wait_until
from tests.simulated import numeric
from tests.thorough.support import submit


@provokes("not_enough_memory")
def test_an_imported_table_beyond_a_jobs_memory_streams_and_a_forest_is_refused(start_service, tmp_path):
    table = numeric(400_000, 100)
    pq.write_table(pa.table(table), tmp_path / "large.parquet", compression="none", use_dictionary=False)
    service = start_service(job_memory="420MB")
    dataset = service.run("import", tmp_path / "large.parquet")
    model = service.train(dataset, target="y", penalty="lasso")
    assert [c["estimate"] for c in model["coefficients"][1:4]] == pytest.approx([1, -0.5, 0], abs=0.01)
    assert len(service.post("/predict", model=model["id"], dataset=dataset)["predictions"]) == 400_000
    refused = service.http.post("/models", json={"dataset": dataset, "target": "y", "model": "forest"})
    assert "MiB" in confirm(refused, "not_enough_memory")["detail"]


@provokes("line_too_long")
def test_a_line_without_end_is_refused(sqlite_service):
    packed = gzip.compress(b"x,y\n1,2\n3,4\n" + b"7" * 2**27, compresslevel=1)
    confirm(sqlite_service.http.post("/datasets?wait=100", content=packed), "line_too_long")


@provokes("too_many_values")
def test_a_table_too_large_to_rank_is_refused(sqlite_service, tmp_path):
    flags = pa.array(np.arange(2**21 + 1) % 2 == 0)
    pq.write_table(pa.table({f"flag{number}": flags for number in range(64)}), tmp_path / "flags.parquet")
    dataset = sqlite_service.upload(tmp_path / "flags.parquet")["id"]
    confirm(sqlite_service.http.get(f"/datasets/{dataset}/correlations?method=spearman"), "too_many_values")


@provokes("cluster_unavailable")
def test_a_cluster_without_a_shared_disk_survives_a_worker_but_not_its_scheduler(
    start_service, start_dask, postgres, s3, s3_endpoint, sqlite_service, tmp_path
):
    table = numeric(140_000, 3, binary=True)
    spec = {"target": "y", "penalty": {"type": "lasso", "n_lambdas": 40}, "cv": {"nested": False}}
    with start_dask() as dask:
        shared = {
            "database_url": postgres.new_database(),
            "storage_url": f"s3://betahat/cluster?endpoint_override={s3_endpoint}&scheme=http&region=us-east-1",
            "dask_scheduler": dask.cluster.scheduler,
            "environment": S3_KEYS | {"AWS_EC2_METADATA_DISABLED": "true"},
        }
        start_service(command="worker", data_dir=tmp_path / "worker", wait=False, **shared)
        api = start_service(training_workers=0, upload_workers=0, **shared)
        dataset = api.upload(table)["id"]

        def start_fitting():
            model = submit(api, dataset, spec)
            wait_until(lambda: api.get(f"/models/{model}")["progress"] > 0.1, "the fit to be under way")
            assert api.get(f"/models/{model}")["status"] == "running"
            return model

        model = start_fitting()
        dask.workers[0].kill()
        found, expected = api.get(f"/models/{model}", wait=100), sqlite_service.train(table, **spec)
        estimates = [[c["estimate"] for c in each["coefficients"]] for each in (found, expected)]
        np.testing.assert_allclose(*estimates, atol=1e-8)
        assert api.get(f"/models/{model}/roc")["auc"] == pytest.approx(expected["metrics"]["cv"]["auc"])
        assert not list(tmp_path.glob("*/files"))

        model = start_fitting()
        dask.scheduler.kill()
        confirm(api.get(f"/models/{model}", wait=100)["error"], "cluster_unavailable")
