"""How to reach a Dask cluster. This file does not import Dask, which is an extra."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cluster:
    scheduler: str
    """`tcp://host:port`, or `tls://host:port` with the files below."""
    tls_ca_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    timeout: float = 10
    """Seconds to wait for the scheduler's answer, or for a worker when it has none."""
