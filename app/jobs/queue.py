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

_needed = jobs.alias("needed")


@dataclass(frozen=True)
class Claim:
    id: str
    kind: str
    token: str
    attempt: int
    """Counted from 1."""
    jobs_on_host: int
    """As it starts, itself included."""


def enqueue(connection: sa.Connection, clock: Clock, table: sa.Table, resource: str, needs: str | None) -> None:
    connection.execute(jobs.insert().values(queued_at=clock), {"id": resource, "kind": table.name, "needs": needs})


def count_waiting(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).where(jobs.c.token.is_(None)).select_from(jobs)).scalar_one()


def unfinished(connection: sa.Connection, resources: Collection[str]) -> set[str]:
    return set(connection.scalars(sa.select(jobs.c.id).where(jobs.c.id.in_(resources))))


def next_job(clock: Clock, kinds: Collection[str], running_here: Collection[str]) -> sa.Select[Any]:
    """The oldest job that is new or whose worker has gone silent, and whose dataset has been read."""
    blocked = sa.exists().where(_needed.c.id == jobs.c.needs)
    free = [jobs.c.kind.in_(kinds), jobs.c.lease_until < clock, jobs.c.id.not_in(running_here), ~blocked]
    return (
        sa.select(jobs.c.id, jobs.c.kind, jobs.c.attempts).where(*free).order_by(jobs.c.queued_at, jobs.c.id).limit(1)
    )


def take(connection: sa.Connection, candidates: sa.Select[Any], clock: Clock, seconds: float) -> Claim | None:
    job = connection.execute(candidates.with_for_update(skip_locked=True, of=jobs)).first()
    if job is None:
        return None
    host = socket.gethostname()
    others = sa.select(sa.func.count()).where(jobs.c.host == host, jobs.c.lease_until > clock)
    token = secrets.token_hex(6)
    claim = Claim(job.id, job.kind, token, attempt=job.attempts + 1, jobs_on_host=connection.scalars(others).one() + 1)
    lease = {"token": token, "attempts": claim.attempt, "host": host, "lease_until": clock + seconds}
    connection.execute(jobs.update().filter_by(id=job.id).values(lease))
    _set(connection, job.kind, job.id, status="running", attempt=token, progress=0, stage="starting")
    return claim


def renew(connection: sa.Connection, claim: Claim, until: Clock, progress: float, stage: str) -> bool:
    """False when the job has been cancelled, deleted or given to another worker."""
    if not connection.execute(jobs.update().where(_held_by(claim)).values(lease_until=until)).rowcount:
        return False
    _set(connection, claim.kind, claim.id, progress=progress, stage=stage)
    return True


def release(connection: sa.Connection, claim: Claim, not_before: Clock, *, counts: bool) -> None:
    """Puts the job back in the queue. The attempt is given back unless it `counts`."""
    attempts = claim.attempt if counts else claim.attempt - 1
    freed = {"token": None, "host": None, "lease_until": not_before, "attempts": attempts}
    if connection.execute(jobs.update().where(_held_by(claim)).values(freed)).rowcount:
        _set(connection, claim.kind, claim.id, status="queued", attempt=None, progress=0, stage=None)


def close(connection: sa.Connection, claim: Claim) -> bool:
    """Takes the job off the queue, if it is still held. `succeed` or `fail` must then follow."""
    return bool(connection.execute(jobs.delete().where(_held_by(claim))).rowcount)


def succeed(connection: sa.Connection, claim: Claim, columns: dict[str, Any]) -> None:
    _set(connection, claim.kind, claim.id, status="ready", progress=1, stage=None, **columns)


def fail(connection: sa.Connection, claim: Claim, error: BetahatError) -> None:
    stored = {"status": error.status, "code": error.code, "detail": error.detail, "field": error.field}
    _set(connection, claim.kind, claim.id, status="failed", attempt=None, error=orjson.dumps(stored).decode())


def cancel(connection: sa.Connection, table: sa.Table, resource: str) -> bool:
    """False for finished work, which stays as it is. A worker stops once it cannot renew its lease."""
    if not connection.execute(jobs.delete().filter_by(id=resource, kind=table.name)).rowcount:
        return False
    _set(connection, table.name, resource, status="cancelled", attempt=None, stage=None)
    return True


def _held_by(claim: Claim) -> sa.ColumnElement[bool]:
    return (jobs.c.id == claim.id) & (jobs.c.token == claim.token)


def _set(connection: sa.Connection, kind: str, resource: str, /, **columns: Any) -> None:
    table = metadata.tables[kind]
    connection.execute(table.update().filter_by(id=resource), columns)
