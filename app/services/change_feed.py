"""Tells caches when keys, aliases or the set of ready models have changed, in this process or another."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from app.errors import Unavailable
from app.services.background import repeat
from app.store.database import Database
from app.store.tables import installation

_POLL_SECONDS = 0.2


class ChangeFeed:
    def __init__(self, database: Database, grace_seconds: float) -> None:
        self._database = database
        self._grace_seconds = grace_seconds
        self._listeners: list[Callable[[], None]] = []
        self._revision = -1
        self._confirmed_at = time.monotonic()
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    @property
    def trusted(self) -> bool:
        """Whether cached keys and refs may still be used: the database has answered within the grace period."""
        return time.monotonic() - self._confirmed_at < self._grace_seconds

    def subscribe(self, listener: Callable[[], None]) -> None:
        """`listener` runs after each change, on some thread other than the event loop's, and may read the database.

        For this process's changes it runs before the reply; for another's, within a fraction of a second.
        """
        self._listeners.append(listener)

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that listeners hear of."""
        with self._database.write() as connection:
            yield connection
            # Last, because all such transactions lock this one row.
            connection.execute(installation.update().values(revision=installation.c.revision + 1))
        self.catch_up()

    def catch_up(self) -> None:
        with self._lock:
            try:
                with self._database.read() as connection:
                    revision = connection.execute(sa.select(installation.c.revision)).scalar_one()
                if revision != self._revision:
                    for listener in self._listeners:
                        listener()
            except Unavailable:
                return
            self._revision = revision
            self._confirmed_at = time.monotonic()

    @contextmanager
    def following(self) -> Iterator[None]:
        """Polls for other processes' changes until the block ends."""
        self.catch_up()
        repeat("follow changes", self.catch_up, _POLL_SECONDS, self._stopped)
        try:
            yield
        finally:
            self._stopped.set()
