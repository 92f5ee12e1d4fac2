"""Blocks in this process: held in memory, or streamed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Generic, TypeVar
from weakref import WeakSet

import numpy as np

from app.blocks.parquet import RowGroups, StoredTable
from app.blocks.streamed import Room, StreamedBlocks
from app.compute.design.blocks import Blocks, MemoryBlocks, add_up
from app.compute.design.threads import Threads
from app.features.frame import Column, Frame, Source, take_rows

Built = TypeVar("Built")
Item = TypeVar("Item")
Result = TypeVar("Result")

# A table of up to 32 MB is decoded once, however many candidates of a grid read it.
_KEPT_VALUES = 2**22
_FEW_GROUPS = 8
_LARGE_VALUES = 2**21


@dataclass(frozen=True)
class ThreadedBlocks(Generic[Built]):
    threads: Threads
    blocks: Sequence[Built]

    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        return self.threads.map(lambda block: function(block, *arguments), self.blocks)

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return add_up(self.map(function, *arguments))


class LocalSource:
    def __init__(self, table: StoredTable, threads: int, room: Room | None) -> None:
        self.table = table
        self.room = room
        self.groups = RowGroups(table.filesystem, *table.paths)
        self._threads = Threads(threads)
        self._keeps_decoded = not table.streamed and self.groups.n_values <= _KEPT_VALUES
        # A few large row groups are halved, to keep the cores equally busy.
        self._parts = 2 if 1 < len(self.groups) < _FEW_GROUPS and self.groups.n_values > _LARGE_VALUES else 1
        self._decoded: defaultdict[int, dict[str, Column]] = defaultdict(dict)
        self._streams: WeakSet[StreamedBlocks[Any]] = WeakSet()

    def column(self, name: str) -> Column:
        return self._frame(0, [name])[name] if len(self.groups) == 1 else self.groups.column(name)

    def block_at(self, row: int, names: Sequence[str]) -> tuple[int, Frame]:
        group = self.groups.holding(row)
        frame = self._frame(group, names)
        if not self._keeps_decoded:
            # Blocks are usually asked for next, and need not read it again.
            self._decoded = defaultdict(dict, {group: dict(frame)})
        return self.groups.rows(group).start, frame

    def blocks(
        self, names: Sequence[str], build: Callable[..., Built], per_row: Mapping[str, np.ndarray]
    ) -> Blocks[Built]:
        def make(rows: slice, frame: Frame) -> Built:
            return build(frame, rows.start, **{key: per_row[key][rows] for key in per_row})

        def make_whole(group: int) -> Built:
            return make(self.groups.rows(group), self._frame(group, names))

        def make_parts(group: int) -> list[Built]:
            rows = self.groups.rows(group)
            frame = self._frame(group, names)
            edges = pairwise(np.linspace(0, rows.stop - rows.start, self._parts + 1).astype(int).tolist())
            return [make(slice(rows.start + a, rows.start + b), take_rows(frame, slice(a, b))) for a, b in edges]

        count = len(self.groups)
        if self.table.streamed:
            stream = StreamedBlocks(self._threads, range(count), make_whole, self.room)
            self._streams.add(stream)
            return stream
        built = list(chain.from_iterable(self._threads.map(make_parts, range(count))))
        return MemoryBlocks(built) if len(built) == 1 else ThreadedBlocks(self._threads, built)

    def spread(self, function: Callable[[Source, Item], Built], items: Iterable[Item]) -> Iterator[Built]:
        # One at a time: each item has all the cores for its blocks, and the memory budget is for one.
        return (function(self, item) for item in items)

    def close(self) -> None:
        self._threads.close()
        self._decoded.clear()
        # The process outlives its job, and a cycle of references would keep the disk until it was collected.
        for stream in self._streams:
            stream.release()
        self.groups.close()

    def _frame(self, group: int, names: Sequence[str]) -> Frame:
        decoded = self._decoded[group] if self._keeps_decoded else self._decoded.pop(group, {})
        decoded.update(self.groups.read(group, [name for name in names if name not in decoded]))
        return {name: decoded[name] for name in names}
