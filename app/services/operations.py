"""Readiness, counts for monitoring, and clean-up."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import get_args

import sqlalchemy as sa

from app.jobs.leftovers import remove_orphans, remove_unused_parts
from app.services.background import repeat
from app.services.context import Context
from app.services.records import Status
from app.store.tables import analyses, datasets, idempotency, installation, jobs, models


@dataclass(frozen=True)
class Census:
    resources: dict[tuple[str, str], int]
    """By kind and status."""
    longest_wait: float
    """The seconds for which the oldest queued job has waited."""


def check_ready(context: Context) -> None:
    with context.database.read() as connection:
        connection.execute(sa.select(installation.c.id))
        context.database.require_writable(connection)
    context.files.check()


def census(context: Context) -> Census:
    resources: dict[tuple[str, str], int] = {}
    with context.database.read() as connection:
        for table in (datasets, models, analyses):
            counts = connection.execute(sa.select(table.c.status, sa.func.count()).group_by(table.c.status))
            resources |= {(table.name, status): 0 for status in get_args(Status)}
            resources |= {(table.name, status): count for status, count in counts}
        waited = sa.select(context.database.clock - sa.func.min(jobs.c.queued_at)).where(jobs.c.token.is_(None))
        return Census(resources, connection.scalar(waited) or 0)


def clean_up(context: Context) -> None:
    """Removes what dead processes left behind, and idempotency keys that have expired."""
    context.scratch.sweep()
    expiry = datetime.now(UTC) - timedelta(seconds=context.settings.idempotency_seconds)
    with context.database.write(durable=False) as connection:
        connection.execute(idempotency.delete().where(idempotency.c.created_at < expiry))
    # Two versions that are deleted at once each leave the parts that the other still seems to need.
    with context.database.write() as connection:
        remove_unused_parts(connection)
    remove_orphans(context.database, context.files, context.settings.orphan_seconds)


@contextmanager
def cleaning_up(context: Context, afterwards: Callable[[Context], None]) -> Iterator[None]:
    """Cleans up at once, and every `cleanup_seconds` until the block ends."""
    stopped = threading.Event()

    def step() -> None:
        clean_up(context)
        afterwards(context)

    repeat("clean up", step, context.settings.cleanup_seconds, stopped)
    try:
        yield
    finally:
        stopped.set()
