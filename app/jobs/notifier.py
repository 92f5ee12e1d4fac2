"""Wakes workers and waiting requests: at once within a process, and by polling the database across processes."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from app.errors import Unavailable
from app.jobs import queue
from app.store.database import Database

_POLL_SECONDS = 0.1


class Notifier:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiters: dict[str, set[asyncio.Event]] = {}
        self._poller: asyncio.Task[None] | None = None
        self._closed = False
        self.workers: list[Callable[[], None]] = []

    def queued(self) -> None:
        for wake in self.workers:
            wake()

    def finished(self, resource: str) -> None:
        """May be called from any thread."""
        if self._poller and resource in self._waiters:
            self._poller.get_loop().call_soon_threadsafe(self._wake, resource)

    def close(self) -> None:
        """Ends every wait, now and later, so that the server can stop."""
        self._closed = True
        for resource in list(self._waiters):
            self.finished(resource)

    @contextmanager
    def watching(self, resource: str) -> Iterator[asyncio.Event]:
        """An event that is set once the job has ended. Waiting on it holds no thread and no connection."""
        event = asyncio.Event()
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        self._waiters.setdefault(resource, set()).add(event)
        if self._closed:
            event.set()
        try:
            yield event
        finally:
            self._waiters[resource].remove(event)
            if not self._waiters[resource]:
                del self._waiters[resource]

    def _wake(self, resource: str) -> None:
        for event in self._waiters.get(resource, ()):
            event.set()

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if not self._waiters:
                return
            with suppress(Unavailable):
                for resource in await asyncio.to_thread(self._ended, set(self._waiters)):
                    self._wake(resource)

    def _ended(self, resources: set[str]) -> set[str]:
        with self._database.read() as connection:
            return resources - queue.unfinished(connection, resources)
