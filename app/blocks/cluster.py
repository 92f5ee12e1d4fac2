"""Blocks on a Dask cluster: workers read and hold the rows, and only arguments and results cross the network."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, cycle
from typing import Any

import cloudpickle
from distributed import Future
from numpy.typing import NDArray

from app.blocks import tasks
from app.blocks.local import Built, Item, LocalSource, Result
from app.blocks.scheduler import Scheduler
from app.compute.design.blocks import Blocks, add_up
from app.features.frame import Column, Frame, Source

# Enough tasks to share evenly, and short enough that an abandoned one soon ends: Dask cannot stop it.
_RUNS_A_THREAD = 3
_LONGEST_RUN = 32


@dataclass(frozen=True)
class ClusterBlocks:
    scheduler: Scheduler
    runs: list[Future[tasks.HeldBlocks]]

    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterator[Result]:
        return chain.from_iterable(self._each_run(tasks.map_run, function, arguments))

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return add_up(self._each_run(tasks.total_run, function, arguments))

    def _each_run(self, task: Callable[..., bytes], *call: Any) -> Iterator[Any]:
        return map(pickle.loads, self.scheduler.map(task, self.runs, call=cloudpickle.dumps(call)))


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
        runs = []
        for run, worker in zip(_runs(len(groups), len(workers)), cycle(workers)):
            slices = {group: {key: per_row[key][groups.rows(group)] for key in per_row} for group in run}
            call = cloudpickle.dumps((self.local.table, names, build, slices))
            runs.append(self.scheduler.submit(worker, tasks.build_run, call))
        list(self.scheduler.map(tasks.confirm_run, runs))
        return ClusterBlocks(self.scheduler, runs)

    def spread(self, function: Callable[[Source, Item], Built], items: Iterable[Item]) -> Iterator[Built]:
        call = cloudpickle.dumps((function, self.local.table))
        return map(pickle.loads, self.scheduler.map(tasks.run_item, list(map(cloudpickle.dumps, items)), call=call))


def _runs(n_blocks: int, n_threads: int) -> list[range]:
    """The length is a power of two, so that `add_up` gives the same bits however many workers there are."""
    length = _LONGEST_RUN
    while length > 1 and n_blocks < length * _RUNS_A_THREAD * n_threads:
        length //= 2
    return [range(start, min(start + length, n_blocks)) for start in range(0, n_blocks, length)]
