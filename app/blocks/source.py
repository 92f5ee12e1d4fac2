"""Opens a stored table for training: in memory, streamed, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyarrow.fs import FileSystem

from app.blocks.local import LocalSource
from app.features.frame import Source


@dataclass(frozen=True)
class Cluster:
    scheduler: str
    """`tcp://host:port`, or `tls://host:port` with the files below."""
    tls_ca_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    timeout: float = 10
    """Seconds to wait for the scheduler's answer, or for a worker when it has none."""


@contextmanager
def open_source(
    filesystem: FileSystem, path: str, *, streamed: bool, threads: int, cluster: Cluster | None = None
) -> Iterator[Source]:
    """`streamed` says that the blocks do not fit in one job's memory. A cluster's workers hold them either way."""
    with closing(LocalSource(filesystem, path, streamed=streamed, threads=threads)) as local:
        if cluster is None:
            yield local
            return
        # Dask is an extra, and slow to import.
        from app.blocks.cluster import ClusterSource
        from app.blocks.scheduler import Scheduler
        from app.blocks.tasks import StoredTable

        with closing(Scheduler(cluster)) as scheduler:
            yield ClusterSource(scheduler, local, StoredTable(filesystem, path, streamed))
