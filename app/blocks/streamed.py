"""Blocks that do not fit in memory. A fit of many passes writes them to the disk once, and maps them after that."""

import mmap
import os
import pickle
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from app.compute.design.blocks import add_up
from app.compute.design.threads import Threads

Built = TypeVar("Built")
Result = TypeVar("Result")

# Least squares ends within this many passes, and would write its blocks for nothing.
_PASSES_UNKEPT = 4
_CACHE_LINE = 64
# Linux then brings a block's pages in at once, in half of the time that they take to fault in.
_MAP_FLAGS = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)


@dataclass(frozen=True)
class Room:
    """Where a process may keep blocks, and how many bytes of them."""

    folder: Path
    limit: int


class StreamedBlocks(Generic[Built]):
    """Each block is mapped if it was kept, and otherwise built again. The result is the same either way."""

    def __init__(self, threads: Threads, groups: range, build: Callable[[int], Built], room: Room | None) -> None:
        self._threads = threads
        self._groups = groups
        self._build = build
        self._room = room
        self._passes = 0
        self._file: _BlockFile | None = None

    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        self._passes += 1
        if self._room and self._passes == _PASSES_UNKEPT + 1:
            with suppress(OSError):
                self._file = _BlockFile(self._room)
        if self._file and self._file.crowds_the_disk():
            self.release()
        block = partial(self._file.block, self._build) if self._file else self._build
        return self._threads.map(lambda group: function(block(group), *arguments), self._groups)

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return add_up(self.map(function, *arguments))

    def release(self) -> None:
        """Gives the disk back."""
        self._file = None


@dataclass(frozen=True)
class _Place:
    start: int
    size: int
    parts: list[slice]
    """From `start`: the block's pickle, and then each of its matrices."""


class _BlockFile:
    """It has no name, so nothing else can change it, and the system frees it however the process ends."""

    _of_process: "weakref.WeakSet[_BlockFile]" = weakref.WeakSet()
    _lock = threading.Lock()

    def __init__(self, room: Room) -> None:
        self._room = room
        self._file = tempfile.TemporaryFile(dir=room.folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._size = 0
        self._places: dict[int, _Place] = {}
        self._growing = True
        self._failed = False
        with self._lock:
            self._of_process.add(self)

    def block(self, build: Callable[[int], Built], group: int) -> Built:
        if place := self._places.get(group):
            return self._mapped(place)
        block = build(group)
        if self._growing:
            try:
                self._write(group, block)
            except OSError:
                self._growing, self._failed = False, True
        return block

    def crowds_the_disk(self) -> bool:
        """Whether a write has failed, or others have since taken most of the space that was left to them."""
        try:
            return self._failed or shutil.disk_usage(self._room.folder).free < self._size / 4
        except OSError:
            return True

    def _write(self, group: int, block: Any) -> None:
        """Not through a map, where a full disk would end the process with SIGBUS."""
        contents = _pickled(block)
        parts = []
        size = 0
        for content in contents:
            parts.append(slice(size, size + len(content)))
            size = _round_up(size + len(content), _CACHE_LINE)
        start = self._claim(size)
        if start is None:
            self._growing = False
            return
        for content, part in zip(contents, parts, strict=True):
            written = 0
            while written < len(content):
                written += os.pwrite(self._file.fileno(), content[written:], start + part.start + written)
        self._places[group] = _Place(start, parts[-1].stop, parts)

    def _claim(self, size: int) -> int | None:
        """Where to write, unless the process would pass its limit, or hold more than it leaves free."""
        size = _round_up(size, mmap.ALLOCATIONGRANULARITY)
        with self._lock:
            held = size + sum(file._size for file in self._of_process)
            left_free = shutil.disk_usage(self._room.folder).free - size
            if held > self._room.limit or held > left_free:
                return None
            start = self._size
            self._size += size
            return start

    def _mapped(self, place: _Place) -> Any:
        """The pages leave the process with the block. They are writeable, since kernels would otherwise copy them."""
        pages = memoryview(mmap.mmap(self._file.fileno(), place.size, _MAP_FLAGS, offset=place.start))
        pickled, *matrices = (pages[part] for part in place.parts)
        return pickle.loads(pickled, buffers=matrices)


def _pickled(block: Any) -> list[memoryview]:
    """Matrices stay out of the pickle. Vectors go in: results hold on to them, and would keep a block mapped."""
    matrices = []

    def goes_in(buffer: pickle.PickleBuffer) -> bool:
        view = memoryview(buffer)
        if view.ndim < 2 or not view.nbytes:
            return True
        matrices.append(buffer.raw())
        return False

    pickled = pickle.dumps(block, protocol=5, buffer_callback=goes_in)
    return [memoryview(pickled), *matrices]


def _round_up(size: int, unit: int) -> int:
    return size + -size % unit
