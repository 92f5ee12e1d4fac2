"""What runs on Dask workers.

Calls and results travel as pickles, because Dask looks inside tuples, lists and dataclasses and may rebuild them.
"""

import pickle
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from app.blocks.local import LocalSource
from app.blocks.parquet import RowGroups
from app.compute.design.blocks import MemoryBlocks
from app.errors import Unavailable


@dataclass(frozen=True)
class WorkerShare:
    """The consecutive blocks that one task works on, in runs that are added up on the worker."""

    runs: list[MemoryBlocks[Any]]
    n_values: int

    def __sizeof__(self) -> int:
        # Dask goes by this to keep tasks near their data, and to spill to disk.
        return 8 * self.n_values


def build_share(call: bytes) -> WorkerShare:
    table, names, build, runs, slices_by_group = pickle.loads(call)
    with _reading(), closing(RowGroups(table.filesystem, table.path)) as groups:
        rows = {group: groups.rows(group) for group in slices_by_group}
        built = {group: build(groups.read(group, names), rows[group].start, **slices_by_group[group]) for group in rows}
    n_rows = sum(span.stop - span.start for span in rows.values())
    return WorkerShare(
        [MemoryBlocks([built[group] for group in run]) for run in runs], n_values=(len(names) + 1) * n_rows
    )


def confirm_share(share: WorkerShare, _: bytes) -> None:
    """Fails if building did, without sending the blocks back."""


def map_share(share: WorkerShare, call: bytes) -> bytes:
    function, arguments = pickle.loads(call)
    return pickle.dumps([result for run in share.runs for result in run.map(function, *arguments)])


def total_each_run(share: WorkerShare, call: bytes) -> bytes:
    function, arguments = pickle.loads(call)
    return pickle.dumps([run.total(function, *arguments) for run in share.runs])


def run_item(item: bytes, call: bytes) -> bytes:
    function, table = pickle.loads(call)
    with _reading(), closing(LocalSource(table, threads=1)) as source:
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
