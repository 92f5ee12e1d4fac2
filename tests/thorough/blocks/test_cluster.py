"""Sharing work among real Dask workers, and losing parts of the cluster."""

import signal
from dataclasses import replace

import numpy as np
import pytest
from pyarrow.fs import LocalFileSystem

from app.blocks.cluster import _shares
from app.blocks.connection import Cluster
from app.blocks.source import open_source
from app.compute.design.blocks import add_up
from app.errors import Unavailable
from tests.codes.provoking import confirm, provokes
from tests.servers import certificate, wait_until
from tests.thorough.blocks import table
from tests.thorough.blocks.table import NAMES, WEIGHTS, Block


def on(cluster, stored):
    return open_source(*stored, streamed=False, threads=1, cluster=cluster)


def blocks_of(source):
    return source.blocks(NAMES, Block, {"weights": WEIGHTS})


def test_workers_share_the_blocks_and_the_items(dask, stored):
    workers = {worker.pid for worker in dask.workers}
    with on(dask.cluster, stored) as source:
        assert set(blocks_of(source).map(table.process_id)) == workers
        assert set(source.spread(table.process_id, range(12))) == workers


@pytest.mark.parametrize("n_threads", [1, 2, 3, 16])
@pytest.mark.parametrize("n_blocks", [2, 25, 64, 65, 1000])
def test_tasks_are_few_and_even_and_change_no_bit_of_a_sum(n_blocks, n_threads):
    shares = _shares(n_blocks, n_threads)
    runs = [run for share in shares for run in share]
    assert [block for run in runs for block in run] == list(range(n_blocks))
    assert min(n_threads, n_blocks) <= len(shares) < n_threads + n_blocks / 32
    assert max(sum(map(len, share)) for share in shares) <= min(n_blocks / n_threads, 32) + len(runs[0])
    parts = np.random.default_rng(0).lognormal(sigma=5, size=(n_blocks, 20))
    assert np.array_equal(add_up(add_up(parts[run]) for run in runs), add_up(parts))


@pytest.mark.parametrize("size", [20_000, 200_000])
def test_each_pass_gets_its_own_large_arguments(dask, stored, size):
    with on(dask.cluster, stored) as source:
        blocks = blocks_of(source)
        for value in range(4):
            assert set(blocks.map(lambda _, values: values[-1], np.full(size, value))) == {value}


def test_workers_drop_blocks_that_nothing_refers_to(dask, stored):
    with on(dask.cluster, stored) as source:
        has_what = source.scheduler._client.has_what
        blocks = blocks_of(source)
        assert blocks.total(table.sums, 1)[0] == table.N_ROWS
        assert any(has_what().values())
        del blocks
        wait_until(lambda: not any(has_what().values()), "the blocks to be released")


@provokes("cluster_storage")
def test_a_path_that_workers_cannot_read_is_named(dask, tmp_path):
    path = tmp_path / "unshared.parquet"
    table.write_table(LocalFileSystem(), str(path))
    with on(dask.cluster, (LocalFileSystem(), str(path))) as source:
        path.unlink()
        with pytest.raises(Unavailable, match=r"unshared\.parquet") as raised:
            blocks_of(source)
    confirm(raised.value, "cluster_storage")


def test_tls_refuses_a_stranger_and_faulty_settings(dask, stored, tmp_path):
    _, cert, key = certificate(tmp_path)
    ours = replace(dask.cluster, timeout=0.3)
    for cluster in [
        replace(ours, tls_cert=cert, tls_key=key),
        replace(ours, tls_ca_file=cert),
        replace(ours, tls_cert=tmp_path / "absent.pem"),
        replace(ours, scheduler=ours.scheduler.replace("tls", "tcp")),
        Cluster(ours.scheduler, timeout=0.3),
    ]:
        with pytest.raises(Unavailable, match="cannot be reached"), on(cluster, stored):
            pass


def test_a_killed_worker_changes_nothing_and_a_killed_scheduler_is_reported(start_dask, stored):
    with start_dask() as dask:
        first, second = (worker.pid for worker in dask.workers)
        with on(dask.cluster, stored) as source:
            blocks = blocks_of(source)
            before = blocks.total(table.sums, 2)
            during = blocks.total(table.sums_after_killing, (first, first), 2)
            assert dask.workers[0].wait(30) == -signal.SIGKILL
            assert during[0] == before[0]
            assert np.array_equal(during[1], before[1])

            with pytest.raises(Unavailable, match="was lost"):
                blocks.total(table.sums_after_killing, (second, dask.scheduler.pid), 2)
            with pytest.raises(Unavailable, match="was lost"):
                blocks.total(table.sums, 2)
        with pytest.raises(Unavailable, match="cannot be reached"), on(replace(dask.cluster, timeout=0.3), stored):
            pass


def test_no_workers_or_a_silent_scheduler_is_not_waited_on_for_ever(start_dask, stored):
    with start_dask(workers=0) as dask, on(replace(dask.cluster, timeout=1.5), stored) as source:
        with pytest.raises(Unavailable, match="has no workers"):
            blocks_of(source)
        dask.scheduler.send_signal(signal.SIGSTOP)
        with pytest.raises(Unavailable, match="was lost"):
            list(source.spread(table.process_id, range(2)))
