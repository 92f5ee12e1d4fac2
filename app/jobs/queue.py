"""The database is the record of jobs. Each function here is one step of a caller's transaction.

A job's row is always locked before its resource's, and every write by a worker is conditional on its token.
"""

import secrets
import socket
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import orjson
import sqlalchemy as sa

from app.errors import BetahatError
from app.store.tables import jobs, metadata

MAX_ATTEMPTS = 3
Clock = sa.ColumnElement[float]

_earlier = jobs.alias("earlier")


@dataclass(frozen=True)
class Claim:
    id: str
    kind: str
    token: str
    number: int
    """Which attempt this is, from 1."""
    sharing: int
    """How many jobs, this one included, run on this machine as it starts."""


def enqueue(connection: sa.Connection, clock: Clock, table: sa.Table, resource: str, needs: str | None) -> None:
    connection.execute(jobs.insert().values(queued_at=clock), {"id": resource, "kind": table.name, "needs": needs})


def count_waiting(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).where(jobs.c.token.is_(None)).select_from(jobs)).scalar_one()


def unfinished(connection: sa.Connection, resources: Collection[str]) -> set[str]:
    return set(connection.scalars(sa.select(jobs.c.id).where(jobs.c.id.in_(resources))))


def next_job(clock: Clock, kinds: Collection[str], running_here: Collection[str]) -> sa.Select[Any]:
    """The oldest job that is new or whose worker has gone silent, and whose dataset has been read."""
    blocked = sa.exists().where(_earlier.c.id == jobs.c.needs)
    free = [jobs.c.kind.in_(kinds), jobs.c.lease_until < clock, jobs.c.id.not_in(running_here), ~blocked]
    return (
        sa.select(jobs.c.id, jobs.c.kind, jobs.c.attempts).where(*free).order_by(jobs.c.queued_at, jobs.c.id).limit(1)
    )


def claim(connection: sa.Connection, candidates: sa.Select[Any], clock: Clock, seconds: float) -> Claim | None:
    job = connection.execute(candidates.with_for_update(skip_locked=True, of=jobs)).first()
    if job is None:
        return None
    host = socket.gethostname()
    others = sa.select(sa.func.count()).where(jobs.c.host == host, jobs.c.lease_until > clock)
    taken = Claim(job.id, job.kind, secrets.token_hex(6), job.attempts + 1, connection.scalars(others).one() + 1)
    lease = {"token": taken.token, "attempts": taken.number, "host": host}
    connection.execute(jobs.update().where(jobs.c.id == job.id).values(lease_until=clock + seconds), lease)
    _set(connection, job.kind, job.id, status="running", attempt=taken.token, progress=0, stage="starting")
    return taken


def renew(connection: sa.Connection, held: Claim, until: Clock, progress: float, stage: str) -> bool:
    """False when the job has been cancelled, deleted or given to another worker."""
    if not connection.execute(jobs.update().where(_is(held)).values(lease_until=until)).rowcount:
        return False
    _set(connection, held.kind, held.id, progress=progress, stage=stage)
    return True


def release(connection: sa.Connection, held: Claim, not_before: Clock, *, counts: bool) -> None:
    """Puts the job back in the queue."""
    attempts = held.number if counts else held.number - 1
    freed = jobs.update().where(_is(held)).values(token=None, host=None, lease_until=not_before, attempts=attempts)
    if connection.execute(freed).rowcount:
        _set(connection, held.kind, held.id, status="queued", attempt=None, progress=0, stage=None)


def close(connection: sa.Connection, held: Claim) -> bool:
    """Takes the job off the queue, if it is still held. `succeed` or `fail` must then follow."""
    return bool(connection.execute(jobs.delete().where(_is(held))).rowcount)


def succeed(connection: sa.Connection, held: Claim, columns: dict[str, Any]) -> None:
    _set(connection, held.kind, held.id, status="ready", progress=1, stage=None, **columns)


def fail(connection: sa.Connection, held: Claim, error: BetahatError) -> None:
    stored = {"status": error.status, "code": error.code, "detail": error.detail, "field": error.field}
    _set(connection, held.kind, held.id, status="failed", attempt=None, error=orjson.dumps(stored).decode())


def cancel(connection: sa.Connection, table: sa.Table, resource: str) -> None:
    """Does nothing to finished work. A worker stops once it cannot renew its lease."""
    if connection.execute(jobs.delete().where(jobs.c.id == resource, jobs.c.kind == table.name)).rowcount:
        _set(connection, table.name, resource, status="cancelled", attempt=None, stage=None)


def _is(held: Claim) -> sa.ColumnElement[bool]:
    return (jobs.c.id == held.id) & (jobs.c.token == held.token)


def _set(connection: sa.Connection, kind: str, resource: str, /, **columns: Any) -> None:
    table = metadata.tables[kind]
    connection.execute(table.update().where(table.c.id == resource), columns)
