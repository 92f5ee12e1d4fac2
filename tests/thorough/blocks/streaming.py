"""Streamed blocks of a known size, and the disk that a process holds for them."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

from app.blocks.source import open_source
from app.blocks.streamed import Room
from tests.thorough.blocks.table import GROUP_ROWS, X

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


def make_passes(blocks, count=PASSES):
    for _ in range(count):
        assert np.array_equal(whole(blocks), EXPECTED)


def streamed(stored, folder, limit=2**30, cluster=None):
    return open_source(*stored, streamed=True, threads=2, room=Room(folder, limit), cluster=cluster)


def held_bytes(folder, pid="self"):
    """Of a process's open files in the folder that have no names."""
    sizes = {}
    for link in Path(f"/proc/{pid}/fd").glob("*"):
        with suppress(FileNotFoundError):
            if link.readlink().is_relative_to(folder) and not (file := link.stat()).st_nlink:
                sizes[file.st_ino] = file.st_size
    return sum(sizes.values())
