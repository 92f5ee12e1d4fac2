"""Claims jobs for one process's workers, and drains them when the process is told to stop."""

import logging
import math
import threading
import time
from collections.abc import Sequence

from app.errors import Unavailable
from app.jobs import queue
from app.jobs.kinds import JobKind, Lane
from app.jobs.supervisor import JobContext, Supervisor

_POLL_SECONDS = 0.2

logger = logging.getLogger(__name__)


class Runner:
    def __init__(self, context: JobContext, kinds: Sequence[JobKind]) -> None:
        self._context = context
        self._kinds = {kind.table.name: kind for kind in kinds}
        self._deadline = math.inf
        settings = context.settings
        workers: dict[Lane, int] = {"upload": settings.upload_workers, "training": settings.training_workers}
        self._wakers = {lane: threading.Event() for lane, count in workers.items() if count}
        self._dispatchers = [
            threading.Thread(target=self._dispatch, args=(lane, workers[lane]), name=lane, daemon=True)
            for lane in self._wakers
        ]

    def start(self) -> None:
        self._context.notifier.workers.append(self._wake)
        for lane, dispatcher in zip(self._wakers, self._dispatchers, strict=True):
            self._context.children[lane].start()
            dispatcher.start()

    def drain(self) -> None:
        """Takes no more jobs. Returns once those running have ended, or been queued again after `drain_seconds`."""
        self._deadline = min(self._deadline, time.monotonic() + self._context.settings.drain_seconds)
        self._wake()
        for dispatcher in self._dispatchers:
            dispatcher.join()

    @property
    def _draining(self) -> bool:
        return self._deadline < math.inf

    def _wake(self) -> None:
        for waker in self._wakers.values():
            waker.set()

    def _dispatch(self, lane: Lane, workers: int) -> None:
        kinds = [name for name, kind in self._kinds.items() if kind.lane == lane]
        running: set[str] = set()
        waker = self._wakers[lane]
        while running or not self._draining:
            waker.clear()
            has_room = len(running) < workers and not self._draining
            if has_room and (claim := self._claim(kinds, list(running))):
                running.add(claim.id)
                threading.Thread(target=self._run, args=(claim, running), name=claim.id, daemon=True).start()
            else:
                waker.wait(_POLL_SECONDS)

    def _claim(self, kinds: list[str], running: list[str]) -> queue.Claim | None:
        database = self._context.database
        candidates = queue.next_job(database.clock, kinds, running)
        try:
            # Looking takes no write lock, so idle workers do not hold up SQLite's one writer.
            with database.read() as connection:
                if connection.execute(candidates).first() is None:
                    return None
            with database.write(durable=False) as connection:
                return queue.take(connection, candidates, database.clock, self._context.settings.lease_seconds)
        except Unavailable:
            return None
        except Exception:
            logger.exception("Could not claim a job")
            return None

    def _run(self, claim: queue.Claim, running: set[str]) -> None:
        try:
            kind = self._kinds[claim.kind]
            Supervisor(self._context, kind, claim, must_stop=lambda: time.monotonic() > self._deadline).run()
        except Exception:
            logger.exception("Could not record a job's end; it runs again", extra={"resource": claim.id})
        finally:
            running.discard(claim.id)
            # A worker is free, and jobs that needed this one's dataset may start.
            self._wake()
