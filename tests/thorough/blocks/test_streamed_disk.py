"""The disk that streamed blocks take: when it fills up, when processes are killed, and on Dask workers."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.fs import LocalFileSystem

from tests.servers import ROOT, wait_until
from tests.simulated import numeric
from tests.thorough.blocks.streaming import BLOCK_BYTES, EXPECTED, Builder, held_bytes, make_passes, streamed
from tests.thorough.blocks.table import write_table
from tests.thorough.support import on_small_disk, on_sqlite_only, submit, wait_for_death

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="Open files are found in /proc")


@pytest.fixture
def stored(tmp_path):
    place = LocalFileSystem(), str(tmp_path / "table.parquet")
    write_table(*place)
    return place


def fill_the_disk(path, folder):
    """Runs where `folder` is a disk of 4 MB."""
    folder = Path(folder)
    size = shutil.disk_usage(folder).free
    with streamed((LocalFileSystem(), path), folder) as source:
        first, second, third = (source.blocks(["x"], Builder(), {}) for _ in range(3))
        make_passes(first)
        make_passes(second)
        assert size / 2 - 2 * BLOCK_BYTES < held_bytes(folder) <= size / 2

        with suppress(OSError):
            (folder / "upload").write_bytes(bytes(size))
        assert not shutil.disk_usage(folder).free
        make_passes(third)
        make_passes(first, 1)
        assert not held_bytes(folder)
        assert shutil.disk_usage(folder).free > size / 2 - 2 * BLOCK_BYTES


def test_blocks_take_half_of_a_small_disk_and_give_it_back_when_others_fill_it(stored, tmp_path):
    script = f"import sys, {__name__} as test; test.fill_the_disk(*sys.argv[1:])"
    small = tmp_path / "small"
    subprocess.run([*on_small_disk(small), sys.executable, "-c", script, stored[1], small], cwd=ROOT, check=True)


@on_sqlite_only
def test_a_killed_job_or_service_leaves_no_blocks_and_the_same_model(start, tmp_path):
    pq.write_table(pa.table(numeric(100_000, 40, binary=True)), tmp_path / "rows.parquet")
    service = start(job_memory="290MiB")
    dataset = service.run("import", tmp_path / "rows.parquet")
    spec = {"target": "y", "penalty": {"type": "lasso", "n_lambdas": 60, "search": "full"}, "cv": {"nested": False}}
    scratch = service.data_dir / "scratch"

    def job_with_blocks():
        def holders():
            return [child for child in service.children() if held_bytes(scratch, child.pid) > 8 * 40 * 100_000]

        wait_until(holders, "a job to keep its blocks")
        return holders()[0]

    model = submit(service, dataset, spec)
    job_with_blocks().kill()
    retried = service.get(f"/models/{model}", wait=100)
    assert retried["status"] == "ready"
    assert not any(held_bytes(scratch, child.pid) for child in service.children())

    model = submit(service, dataset, spec)
    job = job_with_blocks()
    service.process.kill()
    wait_for_death([job])
    assert not sum(file.stat().st_size for file in scratch.rglob("*") if file.is_file())

    without_disk = start(job_memory="290MiB", job_disk=0).get(f"/models/{model}", wait=100)
    assert without_disk["coefficients"] == retried["coefficients"]


def test_a_job_whose_scores_need_the_disk_that_its_blocks_hold_still_succeeds(start_service, tmp_path):
    # Unused columns make a block 1 MB, so that the disk has room for it or for the scores' 3.4 MB.
    unused = {f"unused {number}": np.zeros(120_000, np.int8) for number in range(61)}
    table = numeric(120_000, 2, binary=True)
    pq.write_table(pa.table(table | unused), tmp_path / "rows.parquet")
    (tmp_path / "data").mkdir()
    service = start_service(prefix=on_small_disk(tmp_path / "data" / "scratch"), job_memory="260MiB")
    dataset = service.run("import", tmp_path / "rows.parquet")
    model = service.train(dataset, target="y", features=["x0"], penalty="none", cv="none")
    assert service.get(f"/models/{model['id']}/roc")["auc"] == pytest.approx(model["metrics"]["train"]["auc"])


def test_workers_short_of_memory_map_their_blocks_and_outlive_one_another(start_dask, stored, tmp_path):
    # The limit is below what any worker takes at rest, so Dask must be kept from acting on it.
    passive = {f"DASK_DISTRIBUTED__WORKER__MEMORY__{step}": "False" for step in ("SPILL", "PAUSE")}
    with start_dask(memory_limit="50MB", variables=passive) as dask:

        def held():
            return [held_bytes(tmp_path.parent, worker.pid) for worker in dask.workers if worker.poll() is None]

        with streamed(stored, tmp_path, cluster=dask.cluster) as source:
            blocks = source.blocks(["x"], Builder(), {})
            make_passes(blocks)
            assert all(held())
            dask.workers[0].kill()
            dask.workers[0].wait()
            make_passes(blocks)
            assert sum(held()) >= EXPECTED.nbytes
        wait_until(lambda: not any(held()), "the worker to give its disk back")
