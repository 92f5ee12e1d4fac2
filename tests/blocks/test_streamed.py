"""Streamed blocks are kept on the disk, which they never need and never fill."""

import errno
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from app.blocks.source import open_source
from app.blocks.streamed import Room
from tests.blocks.table import GROUP_ROWS, N_GROUPS, X

WIDTH = 100
BLOCK_BYTES = 8 * WIDTH * GROUP_ROWS
PASSES = 9
EXPECTED = np.outer(np.arange(WIDTH), X)


class Builder:
    def __init__(self):
        self.builds = Counter()

    def __call__(self, frame, first_row):
        self.builds[first_row] += 1
        return {"matrix": np.outer(np.arange(WIDTH), frame["x"]), "rows": first_row + np.arange(len(frame["x"]))}


def whole(blocks):
    return np.hstack(list(blocks.map(lambda block: block["matrix"])))


def held_bytes(folder):
    """Of this process's open files in the folder, which have no names."""
    sizes = {}
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            if link.readlink().is_relative_to(folder):
                sizes[link.stat().st_ino] = link.stat().st_size
    return sum(sizes.values())


def streamed(stored, folder, limit=2**30):
    return open_source(*stored, streamed=True, threads=2, room=Room(folder, limit))


def make_passes(blocks, count=PASSES):
    for _ in range(count):
        assert np.array_equal(whole(blocks), EXPECTED)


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
