"""Blocks in this process: held in memory, or streamed from the file on every pass."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray
from pyarrow.fs import FileSystem

from app.blocks.parquet import RowGroups
from app.blocks.threads import Threads
from app.compute.blocks import Blocks, MemoryBlocks, add_up
from app.features.frame import Column, Frame, Source

Built = TypeVar("Built")
Item = TypeVar("Item")
Result = TypeVar("Result")

# A table of up to 64 MB is decoded once, however many candidates of a grid read it.
_KEPT_VALUES = 2**23
_COLUMNS_A_TASK = 500


@dataclass(frozen=True)
class ThreadedBlocks(Generic[Built]):
    threads: Threads
    count: int
    block: Callable[[int], Built]

    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        return self.threads.map(lambda index: function(self.block(index), *arguments), range(self.count))

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return add_up(self.map(function, *arguments))


class LocalSource:
    def __init__(self, filesystem: FileSystem, path: str, *, streamed: bool, threads: int) -> None:
        self.groups = RowGroups(filesystem, path)
        self._streamed = streamed
        self._threads = Threads(threads)
        self._keeps_decoded = not streamed and self.groups.n_values <= _KEPT_VALUES
        self._decoded: defaultdict[int, dict[str, Column]] = defaultdict(dict)

    def column(self, name: str) -> Column:
        return self._frame(0, [name])[name] if len(self.groups) == 1 else self.groups.column(name)

    def block_at(self, row: int, names: Sequence[str]) -> tuple[int, Frame]:
        group = self.groups.holding(row)
        return self.groups.rows(group).start, self._frame(group, names)

    def blocks(
        self, names: Sequence[str], build: Callable[..., Built], per_row: Mapping[str, NDArray[Any]]
    ) -> Blocks[Built]:
        def make(group: int) -> Built:
            rows = self.groups.rows(group)
            return build(self._frame(group, names), rows.start, **{key: per_row[key][rows] for key in per_row})

        count = len(self.groups)
        if self._streamed:
            return ThreadedBlocks(self._threads, count, make)
        built = list(self._threads.map(make, range(count)))
        return MemoryBlocks(built) if count == 1 else ThreadedBlocks(self._threads, count, built.__getitem__)

    def spread(self, function: Callable[[Source, Item], Built], items: Iterable[Item]) -> Iterator[Built]:
        # One at a time: each item has all the cores for its blocks, and the memory budget is for one.
        return (function(self, item) for item in items)

    def close(self) -> None:
        self._threads.close()
        self._decoded.clear()
        self.groups.close()

    def _frame(self, group: int, names: Sequence[str]) -> Frame:
        if not self._keeps_decoded:
            return self._read(group, names)
        decoded = self._decoded[group]
        decoded.update(self._read(group, [name for name in names if name not in decoded]))
        return {name: decoded[name] for name in names}

    def _read(self, group: int, names: Sequence[str]) -> Frame:
        if len(self.groups) > 1 or len(names) <= _COLUMNS_A_TASK:
            return self.groups.read(group, names)
        # A short, wide table is one block, so its columns are what the cores can share.
        parts = [names[start : start + _COLUMNS_A_TASK] for start in range(0, len(names), _COLUMNS_A_TASK)]
        frames = self._threads.map(partial(self.groups.read, group), parts)
        return {name: column for frame in frames for name, column in frame.items()}
