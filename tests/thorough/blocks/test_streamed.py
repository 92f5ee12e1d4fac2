"""Streamed blocks are kept on the disk, which they never need and never fill."""

import errno
import os

import numpy as np
import psutil
import pytest

from tests.thorough.blocks.streaming import BLOCK_BYTES, EXPECTED, Builder, held_bytes, make_passes, streamed
from tests.thorough.blocks.table import N_GROUPS, X

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="Open files are found in /proc")


def test_few_passes_write_nothing_and_many_stop_building(stored, tmp_path):
    build = Builder()
    with streamed(stored, tmp_path) as source:
        blocks = source.blocks(["x"], build, {})
        make_passes(blocks, 4)
        assert not held_bytes(tmp_path)
        make_passes(blocks)
        assert list(build.builds.values()) == [5] * N_GROUPS
        assert held_bytes(tmp_path) >= EXPECTED.nbytes
        assert not list(tmp_path.iterdir())
    assert not held_bytes(tmp_path)


def test_blocks_that_nothing_refers_to_give_the_disk_back(stored, tmp_path):
    with streamed(stored, tmp_path) as source:
        make_passes(source.blocks(["x"], Builder(), {}))
        assert not held_bytes(tmp_path)


def test_results_keep_no_block_mapped_and_kernels_need_no_copy(stored, tmp_path):
    with streamed(stored, tmp_path) as source:
        blocks = source.blocks(["x"], Builder(), {})
        make_passes(blocks)
        before = psutil.Process().num_fds()
        rows = list(blocks.map(lambda block: block["rows"]))
        assert psutil.Process().num_fds() <= before
        assert np.array_equal(np.concatenate(rows), np.arange(len(X)))
        assert all(blocks.map(lambda block: block["matrix"].flags.carray))


@pytest.mark.parametrize("n_blocks", [0, 10, 40])
def test_all_of_a_jobs_blocks_share_its_limit(stored, tmp_path, n_blocks):
    limit = n_blocks * BLOCK_BYTES
    with streamed(stored, tmp_path, limit) as source:
        both = [source.blocks(["x"], Builder(), {}) for _ in range(2)]
        for blocks in both:
            make_passes(blocks)
        assert limit - 2 * BLOCK_BYTES < held_bytes(tmp_path) <= limit


def test_a_folder_that_is_gone_costs_only_time(stored, tmp_path):
    with streamed(stored, tmp_path / "gone") as source:
        make_passes(source.blocks(["x"], Builder(), {}))


def test_a_write_that_fails_gives_the_disk_back(stored, tmp_path, monkeypatch):
    write = os.pwrite

    def under_a_quota(descriptor, content, offset):
        if offset > 5 * BLOCK_BYTES:
            raise OSError(errno.EDQUOT, "Disk quota exceeded")
        return write(descriptor, content[:10_000], offset)

    monkeypatch.setattr(os, "pwrite", under_a_quota)
    with streamed(stored, tmp_path) as source:
        blocks = source.blocks(["x"], Builder(), {})
        make_passes(blocks)
        assert not held_bytes(tmp_path)
