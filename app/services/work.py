"""What datasets, models and analyses share: submission, idempotency, status, lists, cancellation and removal."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import orjson
import sqlalchemy as sa

from app.errors import BetahatError, Conflict, Invalid, NotFound, TooMany
from app.jobs import queue
from app.services.context import Context
from app.store import tables

UNFINISHED = ("queued", "running")
Row = sa.Row[*tuple[Any, ...]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class View:
    """A resource as its route returns it."""

    id: str
    status: str
    error: dict[str, Any] | None
    json: bytes


@dataclass(frozen=True)
class Idempotency:
    key: str
    """A digest of the caller, the route and the header."""
    fingerprint: str
    """A digest of the request."""


@dataclass(frozen=True)
class Paging:
    limit: int
    cursor: str | None


class _Repeated(Exception):
    """Rolls back a submission whose idempotency key another has just taken."""


def submit(context: Context, idempotency: Idempotency | None, create: Callable[[sa.Connection], str]) -> str:
    """Runs `create`, which calls `add` and returns the new id, in a transaction; or returns a repeat's first id."""
    try:
        with context.database.write() as connection:
            if first := _first_resource(connection, idempotency):
                return first
            _check_queue(context, connection)
            resource = create(connection)
            if idempotency:
                remember = context.database.upsert(tables.idempotency).on_conflict_do_nothing()
                record = {"key": idempotency.key, "fingerprint": idempotency.fingerprint, "resource": resource}
                if connection.execute(remember.returning(tables.idempotency.c.key), record).first() is None:
                    raise _Repeated
    except _Repeated:
        return submit(context, idempotency, create)
    context.signals.queued()
    return resource


def add(context: Context, connection: sa.Connection, table: sa.Table, needs: str | None, **columns: Any) -> None:
    """A queued resource and its job. `needs` is the dataset that the job will read."""
    if needs:
        # Holds off a concurrent delete until the job is there for it to see.
        held = sa.select(tables.datasets.c.id).where(tables.datasets.c.id == needs).with_for_update(read=True)
        if connection.execute(held).first() is None:
            raise not_found("dataset", needs)
    connection.execute(table.insert(), columns)
    queue.enqueue(connection, context.database.clock, table, columns["id"], needs)


@contextmanager
def files_ahead(context: Context, resource: str) -> Iterator[None]:
    """For files that are stored before their row: they go again if the row is refused."""
    try:
        yield
    except (BetahatError, OSError) as error:
        # A commit that got no answer may still have happened. Clean-up will know.
        if getattr(error, "code", None) != "database_unavailable":
            forget(context, [resource])
        raise


def repeated(context: Context, idempotency: Idempotency | None) -> str | None:
    """The resource that an earlier request with this key created."""
    if idempotency is None:
        return None
    with context.database.read() as connection:
        return _first_resource(connection, idempotency)


def _first_resource(connection: sa.Connection, idempotency: Idempotency | None) -> str | None:
    if idempotency is None:
        return None
    first = connection.execute(tables.idempotency.select().where(tables.idempotency.c.key == idempotency.key)).first()
    if first and first.fingerprint != idempotency.fingerprint:
        detail = "This Idempotency-Key was first sent with a different request. Use a new key for a new request."
        raise Invalid("idempotency_key_reused", detail)
    return first.resource if first else None


def _check_queue(context: Context, connection: sa.Connection) -> None:
    limit = context.settings.max_queued_jobs
    if queue.count_waiting(connection) >= limit:
        raise TooMany("queue_full", f"{limit:,} jobs are already waiting (max_queued_jobs). Try again shortly.")


def head(table: sa.Table, *more: str) -> sa.Select[*tuple[Any, ...]]:
    """Selects what every resource has, and the named columns."""
    return sa.select(*(table.c[name] for name in ("id", "created_at", "status", "progress", "stage", "error", *more)))


def fields(row: Row, *more: str) -> dict[str, Any]:
    """A row from `head` as reply fields."""
    named = {name: row._mapping[name] for name in ("id", *more, "created_at", "status", "progress", "stage")}
    return {**named, "error": row.error and orjson.loads(row.error)}


def view(shown: Mapping[str, Any], document: str | None = None) -> View:
    """`shown` followed by the members of a stored JSON object, which can be large and is not parsed."""
    json = orjson.dumps(shown, option=orjson.OPT_UTC_Z)
    if document:
        json = b"%b,%b" % (json[:-1], document.encode()[1:])
    return View(shown["id"], shown["status"], shown["error"], json)


def page(
    context: Context, query: sa.Select[*tuple[Any, ...]], paging: Paging, show: Callable[[Row], View]
) -> dict[str, Any]:
    """`{items, next_cursor}`, newest first."""
    identifier = query.selected_columns.id
    if paging.cursor:
        query = query.where(identifier < paging.cursor)
    with context.database.read() as connection:
        rows = connection.execute(query.order_by(identifier.desc()).limit(paging.limit + 1)).all()
    items = [orjson.Fragment(show(row).json) for row in rows[: paging.limit]]
    return {"items": items, "next_cursor": rows[-2].id if len(rows) > paging.limit else None}


def not_found(noun: str, name: str) -> NotFound:
    return NotFound("not_found", f"There is no {noun} {name[:200]!r}.")


def stored_error(row: Row) -> BetahatError | None:
    """Why the work failed, as it was raised."""
    if row.error is None:
        return None
    stored = orjson.loads(row.error)
    kinds = {kind.status: kind for kind in BetahatError.__subclasses__()}
    return kinds.get(stored["status"], BetahatError)(stored["code"], stored["detail"], field=stored["field"])


def require_ready(noun: str, row: Row) -> None:
    if row.status == "ready":
        return
    if row.status in UNFINISHED:
        raise Conflict("not_ready", f"The {noun} {row.id} is still {row.status}. Wait for it with ?wait=.")
    outcome = f"failed: {orjson.loads(row.error)['detail']}" if row.error else "was cancelled."
    raise Conflict("not_ready", f"The {noun} {row.id} {outcome}")


def cancel(context: Context, table: sa.Table, resource: str) -> None:
    with context.database.write() as connection:
        queue.cancel(connection, table, resource)
    context.signals.finished(resource)


def remove(connection: sa.Connection, table: sa.Table, resource: str) -> None:
    """Deletes a resource's rows, stopping its job. Call `forget` once that is committed."""
    queue.cancel(connection, table, resource)
    connection.execute(table.delete().where(table.c.id == resource))
    connection.execute(tables.idempotency.delete().where(tables.idempotency.c.resource == resource))


def forget(context: Context, resources: Iterable[str]) -> None:
    """Wakes those who wait for deleted resources, and deletes their files."""
    for resource in resources:
        context.signals.finished(resource)
        try:
            context.files.delete_all(resource)
        except OSError:
            logger.exception("Could not delete files; clean-up will try again", extra={"resource": resource})
