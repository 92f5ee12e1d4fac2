"""One attempt at a claimed job: run it in a child, keep its lease, and record how it ended."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeVar

import joblib
import pyarrow as pa

from app.errors import BetahatError, Unavailable
from app.jobs import queue
from app.jobs.children import ChildPool, crashed
from app.jobs.kinds import Attempt, JobFunction, JobKind, Lane, RowValues
from app.jobs.leftovers import remove_dead_attempts
from app.jobs.notifier import Notifier
from app.outages import unforeseen
from app.progress import Progress
from app.settings import Settings
from app.store.database import Database
from app.store.files import Files
from app.store.scratch import Scratch

Result = TypeVar("Result")

# A cancellation is noticed at the next heartbeat.
_HEARTBEAT_SECONDS = 0.3
_RETRY_SECONDS = 1

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobContext:
    """What running a job takes."""

    settings: Settings
    database: Database
    files: Files
    scratch: Scratch
    notifier: Notifier
    children: Mapping[Lane, ChildPool]


class _Withdrawn(Exception):
    """The job has been cancelled, deleted or given to another worker."""


class _Stopping(Exception):
    """This process has run out of time to drain."""


class Supervisor:
    def __init__(self, context: JobContext, kind: JobKind, claim: queue.Claim, must_stop: Callable[[], bool]) -> None:
        self._context = context
        self._database = context.database
        self._kind = kind
        self._claim = claim
        self._must_stop = must_stop
        self._progress = (0.0, "starting")
        self._started = self._last_beat = time.monotonic()

    def run(self) -> None:
        claim = self._claim
        try:
            outcome = self._attempt()
        except _Withdrawn:
            outcome = "withdrawn"
        except _Stopping:
            outcome = "requeued"
            with suppress(Unavailable):
                self._release(counts=False, delay=0)
        if outcome not in ("requeued", "retried", "withdrawn"):
            self._context.notifier.finished(claim.id)
        if outcome != "ready" or claim.attempt > 1:
            with suppress(Unavailable, OSError):
                remove_dead_attempts(self._database, self._context.files, self._kind.table, claim.id)
        seconds = round(time.monotonic() - self._started, 3)
        fields = {"resource": claim.id, "attempt": claim.attempt, "outcome": outcome, "seconds": seconds}
        logger.info("job", extra=fields)

    def _attempt(self) -> str:
        try:
            if self._claim.attempt > queue.MAX_ATTEMPTS:
                raise crashed()
            function = self._retrying(partial(self._kind.prepare, self._claim.id))
            columns = self._compute(function)
            self._retrying(partial(self._succeed, columns))
            return "ready"
        except (_Withdrawn, _Stopping):
            raise
        except BetahatError as error:
            return self._give_up(error)
        except Exception as error:
            # Deleting a resource takes the files from under its job, which is then withdrawn and has not failed.
            self._renew()
            logger.exception("A job could not be run", extra={"resource": self._claim.id})
            return self._give_up(unforeseen(error))

    def _compute(self, function: JobFunction) -> RowValues:
        settings = self._context.settings
        threads = max(1, (settings.job_cores or _cores()) // self._claim.jobs_on_host)
        with self._context.scratch.folder() as scratch:
            attempt = partial(Attempt, self._claim.id, self._claim.token, settings, self._context.files, scratch)
            call = partial(_perform, function, attempt, threads)
            return self._context.children[self._kind.lane].run(call, threads, self._beat)

    def _beat(self, progress: float, stage: str) -> None:
        if self._must_stop():
            raise _Stopping
        self._progress = progress, stage
        if time.monotonic() - self._last_beat >= _HEARTBEAT_SECONDS:
            self._renew()

    def _renew(self) -> None:
        # The job goes on through an outage. If another worker takes it meanwhile, the token keeps this one out.
        with suppress(Unavailable), self._database.write(durable=False) as connection:
            until = self._database.clock + self._context.settings.lease_seconds
            if not queue.renew(connection, self._claim, until, *self._progress):
                raise _Withdrawn
        self._last_beat = time.monotonic()

    def _succeed(self, columns: RowValues) -> None:
        transaction = self._kind.transaction or self._database.write
        with transaction() as connection:
            if not queue.close(connection, self._claim):
                raise _Withdrawn
            queue.succeed(connection, self._claim, self._kind.complete(connection, self._claim.id, columns))

    def _give_up(self, error: BetahatError) -> str:
        transient = isinstance(error, Unavailable) and error.code != "disk_full"
        if transient and self._claim.attempt < queue.MAX_ATTEMPTS:
            self._retrying(partial(self._release, counts=True, delay=_RETRY_SECONDS * (self._claim.attempt - 0.5)))
            return "retried"
        self._retrying(partial(self._fail, error), also="disk_full")
        return error.code

    def _release(self, *, counts: bool, delay: float) -> None:
        with self._database.write() as connection:
            queue.release(connection, self._claim, self._database.clock + delay, counts=counts)

    def _fail(self, error: BetahatError) -> None:
        with self._database.write() as connection:
            if not queue.close(connection, self._claim):
                raise _Withdrawn
            queue.fail(connection, self._claim, error)

    def _retrying(self, step: Callable[[], Result], also: str = "") -> Result:
        """Repeats a step while the database is away or the error code is `also`, so that no finished work is lost."""
        while True:
            try:
                return step()
            except Unavailable as error:
                if error.code not in ("database_unavailable", also):
                    raise
                if self._must_stop():
                    raise _Stopping from error
                time.sleep(_HEARTBEAT_SECONDS)


@cache
def _cores() -> int:
    """Within this process's affinity, and its container's CPU quota."""
    return joblib.cpu_count()


def _perform(function: JobFunction, attempt: Callable[..., Attempt], threads: int, progress: Progress) -> RowValues:
    """Runs in the child, which supplies `progress`."""
    pa.set_cpu_count(threads)
    return function(attempt(threads=threads, progress=progress))
