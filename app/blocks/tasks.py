"""What runs on Dask workers.

Calls and results travel as pickles, because Dask looks inside tuples, lists and dataclasses and may rebuild them.
"""

import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from distributed import get_worker
from numpy.typing import NDArray

from app.blocks.local import LocalSource
from app.blocks.parquet import RowGroups, StoredTable
from app.blocks.streamed import Room, StreamedBlocks
from app.compute.design.blocks import MemoryBlocks
from app.compute.design.threads import Threads
from app.errors import Unavailable
from app.threads import Lazy

# Of a worker's memory limit. Dask begins to spill at 0.6, and would then write and read every block on each pass.
_HELD = 0.55


@dataclass(frozen=True)
class ShareOrder:
    """All that a worker needs to build a share."""

    table: StoredTable
    disk: int
    names: Sequence[str]
    build: Callable[..., Any]
    runs: list[range]
    per_row: Mapping[int, Mapping[str, NDArray[Any]]]
    """For each row group, its slices of the arrays that `build` takes."""

    def open_table(self) -> RowGroups:
        return RowGroups(self.table.filesystem, *self.table.paths)

    def block(self, groups: RowGroups, group: int) -> Any:
        with _reading():
            return self.build(groups.read(group, self.names), groups.rows(group).start, **self.per_row[group])


@dataclass(frozen=True)
class _HeldShare:
    runs: list[MemoryBlocks[Any]]
    n_bytes: int

    def __sizeof__(self) -> int:
        # Dask goes by this to keep tasks near their data, and to spill to disk.
        return self.n_bytes


class _StreamedShare:
    def __init__(self, call: bytes) -> None:
        self._call = call

    @Lazy
    def runs(self) -> list[StreamedBlocks[Any]]:
        order: ShareOrder = pickle.loads(self._call)
        with _reading():
            block = partial(order.block, order.open_table())
        return [StreamedBlocks(Threads(1), run, block, _room(order.disk)) for run in order.runs]

    def __reduce__(self) -> tuple[Any, ...]:
        """Its files cannot move to another worker, which reads the rows for itself."""
        return _StreamedShare, (self._call,)

    def __sizeof__(self) -> int:
        # The order is held both pickled and loaded.
        return 2 * len(self._call)


WorkerShare = _HeldShare | _StreamedShare
"""The consecutive blocks that one task works on, in `runs` that are added up on the worker."""


def build_share(call: bytes) -> WorkerShare:
    order: ShareOrder = pickle.loads(call)
    with _reading(), closing(order.open_table()) as groups:
        first, last = order.runs[0][0], order.runs[-1][-1]
        n_rows = groups.rows(last).stop - groups.rows(first).start
        n_bytes = 8 * (len(order.names) + 1) * n_rows
        if not _has_memory_for(n_bytes):
            return _StreamedShare(call)
        runs = [MemoryBlocks([order.block(groups, group) for group in run]) for run in order.runs]
        return _HeldShare(runs, n_bytes)


def _has_memory_for(n_bytes: int) -> bool:
    """Each of the worker's threads may be building as much."""
    worker = get_worker()
    limit = worker.memory_manager.memory_limit
    return not limit or psutil.Process().memory_info().rss + worker.state.nthreads * n_bytes < _HELD * limit


def _room(disk: int) -> Room:
    return Room(Path(get_worker().local_directory), disk)


def confirm_share(share: WorkerShare, _: bytes) -> None:
    """Fails if building did, without sending the blocks back."""


def map_share(share: WorkerShare, call: bytes) -> bytes:
    function, arguments = pickle.loads(call)
    return pickle.dumps([result for run in share.runs for result in run.map(function, *arguments)])


def total_each_run(share: WorkerShare, call: bytes) -> bytes:
    function, arguments = pickle.loads(call)
    return pickle.dumps([run.total(function, *arguments) for run in share.runs])


def run_item(item: bytes, call: bytes) -> bytes:
    function, table, disk = pickle.loads(call)
    with _reading(), closing(LocalSource(table, threads=1, room=_room(disk))) as source:
        return pickle.dumps(function(source, pickle.loads(item)))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(
            "cluster_storage",
            f"A Dask worker cannot read the dataset ({error}). Every worker must reach BETAHAT_STORAGE_URL.",
        ) from error
