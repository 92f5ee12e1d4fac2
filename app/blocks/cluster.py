"""Blocks on a Dask cluster: workers read and hold the rows, and only arguments and results cross the network."""

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, groupby
from typing import Any

import cloudpickle
from distributed import Future
from numpy.typing import NDArray

from app.blocks import tasks
from app.blocks.local import Built, Item, LocalSource, Result
from app.blocks.scheduler import Scheduler
from app.compute.design.blocks import Blocks, add_up
from app.features.frame import Column, Frame, Source

# Enough runs to share evenly.
_RUNS_A_THREAD = 3
# Short enough that an abandoned task soon ends: Dask cannot stop it.
_BLOCKS_A_TASK = 32


@dataclass(frozen=True)
class ClusterBlocks:
    scheduler: Scheduler
    shares: list[Future[tasks.WorkerShare]]

    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        return self._over_shares(tasks.map_share, function, arguments)

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return add_up(self._over_shares(tasks.total_each_run, function, arguments))

    def _over_shares(self, task: Callable[..., bytes], *call: Any) -> Iterator[Any]:
        replies = self.scheduler.map(task, self.shares, call=cloudpickle.dumps(call))
        return chain.from_iterable(map(pickle.loads, replies))


@dataclass(frozen=True)
class ClusterSource:
    scheduler: Scheduler
    local: LocalSource

    def column(self, name: str) -> Column:
        return self.local.column(name)

    def block_at(self, row: int, names: Sequence[str]) -> tuple[int, Frame]:
        return self.local.block_at(row, names)

    def blocks(
        self, names: Sequence[str], build: Callable[..., Built], per_row: Mapping[str, NDArray[Any]]
    ) -> Blocks[Built]:
        groups = self.local.groups
        if len(groups) == 1:
            # There is nothing to share, and a round trip takes longer than a pass.
            return self.local.blocks(names, build, per_row)
        workers = self.scheduler.workers()
        shares = []
        for runs, worker in zip(_shares(len(groups), len(workers)), cycle(workers)):
            slices = {group: {key: per_row[key][groups.rows(group)] for key in per_row} for group in chain(*runs)}
            call = cloudpickle.dumps(tasks.ShareOrder(self.local.table, self._disk, names, build, runs, slices))
            shares.append(self.scheduler.submit(worker, tasks.build_share, call))
        list(self.scheduler.map(tasks.confirm_share, shares))
        return ClusterBlocks(self.scheduler, shares)

    def spread(self, function: Callable[[Source, Item], Built], items: Iterable[Item]) -> Iterator[Built]:
        call = cloudpickle.dumps((function, self.local.table, self._disk))
        return map(pickle.loads, self.scheduler.map(tasks.run_item, list(map(cloudpickle.dumps, items)), call=call))

    @property
    def _disk(self) -> int:
        """The bytes that each worker may take of its own disk."""
        return self.local.room.limit if self.local.room else 0


def _shares(n_blocks: int, n_threads: int) -> list[list[range]]:
    """The runs of each task. Tasks are as few as will keep every thread busy, since each costs milliseconds."""
    count = n_threads * math.ceil(n_blocks / (n_threads * _BLOCKS_A_TASK))
    by_middle = groupby(_runs(n_blocks, n_threads), lambda run: count * (run.start + run.stop) // (2 * n_blocks))
    return [list(runs) for _, runs in by_middle]


def _runs(n_blocks: int, n_threads: int) -> list[range]:
    """The length is a power of two, so that `add_up` gives the same bits however many workers there are."""
    length = _BLOCKS_A_TASK
    while length > 1 and n_blocks < length * _RUNS_A_THREAD * n_threads:
        length //= 2
    return [range(start, min(start + length, n_blocks)) for start in range(0, n_blocks, length)]
