"""One job's connection to a Dask scheduler. Nothing here waits for ever on a cluster that has gone."""

import asyncio
import gc
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import dask
from distributed import Client, Future, KilledWorker, Security
from distributed.client import ClosedClientError

from app.blocks.connection import Cluster
from app.errors import Unavailable

Result = TypeVar("Result")

_CHECK_SECONDS = 1
_FETCHED_AHEAD = 8
_LARGE_CALL = 2**20
"""Bytes from which a call goes to each worker once, rather than with each task."""


class Scheduler:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # A client that failed to connect closes when it is collected, under a lock that a starting client holds.
        gc.collect()
        try:
            self._client = Client(
                cluster.scheduler, security=_security(cluster), timeout=cluster.timeout, set_as_default=False
            )
        except (OSError, RuntimeError, TypeError, ValueError) as error:  # The last three are faulty TLS settings.
            raise self._unavailable(f"cannot be reached ({error})") from error

    def workers(self) -> list[str]:
        """Each worker's address, once for each of its threads. Waits a while for workers that are restarting."""
        deadline = time.monotonic() + self._cluster.timeout
        while not (threads := self._worker_threads()):
            if time.monotonic() > deadline:
                raise self._unavailable("has no workers")
            time.sleep(0.1)
        return [worker for turn in range(max(threads.values())) for worker in sorted(threads) if turn < threads[worker]]

    def submit(self, worker: str | None, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Starts a task whose result stays on `worker`. Should that worker die, another runs the task again."""
        # Dask would have us scatter large arguments, but what is scattered cannot be recovered from a lost worker.
        with self._connected(), dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            return self._client.submit(task, *arguments, pure=False, workers=worker, allow_other_workers=bool(worker))

    def map(self, task: Callable[..., Result], items: Sequence[Any], call: bytes = b"") -> Iterator[Result]:
        """`task(item, call)` for each item, in order. Results wait on the workers until they are nearly due."""
        with self._connected():
            # Not as a keyword: Dask keys a large one by its name alone, so calls would be mixed up.
            shared = call if len(call) < _LARGE_CALL else self.submit(None, bytes, call)
            running = deque(self._client.map(task, items, [shared] * len(items), pure=False))
            fetching: deque[futures.Future[Result]] = deque()
            try:
                while running or fetching:
                    while running and len(fetching) < _FETCHED_AHEAD:
                        fetching.append(self._in_background(running.popleft().result))
                    while not futures.wait([fetching[0]], _CHECK_SECONDS).done:
                        self.workers()  # Raises if the cluster has gone.
                    yield fetching.popleft().result()
            finally:
                for fetch in fetching:
                    fetch.cancel()

    def close(self) -> None:
        with suppress(OSError):
            self._client.close(timeout=_CHECK_SECONDS)

    def _worker_threads(self) -> dict[str, int]:
        with self._connected():
            return self._in_background(self._client.nthreads).result(self._cluster.timeout)

    def _in_background(self, call: Callable[..., Any]) -> futures.Future[Any]:
        """Dask's own timeouts would abandon a long transfer; waiting on this future leaves it running."""

        async def run() -> Any:
            return await call()  # On their own loop, the client's methods return coroutines.

        return asyncio.run_coroutine_threadsafe(run(), cast(Any, self._client.loop).asyncio_loop)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        if self._client.status != "running":
            raise self._unavailable("was lost")
        try:
            yield
        except KilledWorker as error:
            raise self._unavailable("lost several workers to one task, which may need more memory") from error
        except (OSError, futures.CancelledError, ClosedClientError) as error:
            raise self._unavailable("was lost") from error

    def _unavailable(self, problem: str) -> Unavailable:
        return Unavailable(
            "cluster_unavailable",
            f"The Dask cluster at {self._cluster.scheduler} {problem}. "
            "Train again once it is back, or unset BETAHAT_DASK_SCHEDULER to train without it.",
        )


def _security(cluster: Cluster) -> Security:
    """Files that are not given are left to Dask's own configuration."""
    files = {"tls_ca_file": cluster.tls_ca_file, "tls_client_cert": cluster.tls_cert, "tls_client_key": cluster.tls_key}
    given = {setting: str(file) for setting, file in files.items() if file}
    return Security(require_encryption=True, **given) if given else Security()
