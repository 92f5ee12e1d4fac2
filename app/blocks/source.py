"""Opens a stored table for training: in memory, streamed, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from pyarrow.fs import FileSystem

from app.blocks.connection import Cluster
from app.blocks.local import LocalSource
from app.blocks.parquet import StoredTable
from app.blocks.streamed import Room
from app.features.frame import Source


@contextmanager
def open_source(
    filesystem: FileSystem,
    *paths: str,
    streamed: bool,
    threads: int,
    room: Room | None = None,
    cluster: Cluster | None = None,
) -> Iterator[Source]:
    """`streamed` says that the blocks do not fit in one job's memory. A cluster's workers go by their own."""
    with closing(LocalSource(StoredTable(filesystem, paths, streamed), threads, room)) as local:
        if cluster is None:
            yield local
            return
        # Dask is an extra, and slow to import.
        from app.blocks.cluster import ClusterSource
        from app.blocks.scheduler import Scheduler

        with closing(Scheduler(cluster)) as scheduler:
            yield ClusterSource(scheduler, local)
