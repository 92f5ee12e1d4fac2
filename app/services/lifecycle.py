"""Submitting datasets, models and analyses, once for each idempotency key, and cancelling and deleting them."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from app.errors import BetahatError, Invalid, TooMany
from app.jobs import queue
from app.jobs.kinds import RowValues
from app.services.context import Context
from app.services.records import not_found
from app.store import tables

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Idempotency:
    key: str
    """A digest of the caller, the route and the header."""
    fingerprint: str
    """A digest of the request."""

    def of_step(self, name: str) -> "Idempotency":
        """For a resource that the request makes on the way to its own."""
        return Idempotency(hashlib.sha256(f"{self.key} {name}".encode()).hexdigest(), self.fingerprint)


class _Repeated(Exception):
    """Rolls back a submission whose idempotency key another has just taken."""


def submit(
    context: Context,
    table: sa.Table,
    new_row: Callable[[sa.Connection], RowValues],
    needs: str | None,
    idempotency: Idempotency | None,
) -> str:
    """Stores a resource and queues its job, which will read the dataset that it `needs`.

    Returns its id or, for a repeated request, the first one's.
    """

    def insert(connection: sa.Connection) -> str:
        _check_queue(context, connection)
        row = new_row(connection)
        if needs:
            _hold_dataset(connection, needs)
        connection.execute(table.insert(), row)
        queue.enqueue(connection, context.database.clock, table, row["id"], needs)
        return row["id"]

    resource = store_once(context, context.database.write, insert, idempotency)
    context.notifier.queued()
    return resource


def store_once(
    context: Context,
    transaction: Callable[[], AbstractContextManager[sa.Connection]],
    insert: Callable[[sa.Connection], str],
    idempotency: Idempotency | None,
) -> str:
    """The id that `insert` gives or, for a repeated request, the first one's."""
    try:
        with transaction() as connection:
            if idempotency and (first := _first_resource(connection, idempotency)):
                return first
            resource = insert(connection)
            if idempotency:
                remember = context.database.upsert(tables.idempotency).on_conflict_do_nothing()
                record = {**asdict(idempotency), "resource": resource}
                if not connection.execute(remember.execution_options(preserve_rowcount=True), record).rowcount:
                    raise _Repeated
            return resource
    except _Repeated:
        return store_once(context, transaction, insert, idempotency)


def _hold_dataset(connection: sa.Connection, dataset: str) -> None:
    """Keeps a concurrent delete waiting until the job is there for it to see."""
    query = sa.select(tables.datasets.c.id).filter_by(id=dataset).with_for_update(read=True)
    if connection.scalar(query) is None:
        raise not_found("dataset", dataset)


@contextmanager
def staging_files(context: Context, resource: str) -> Iterator[None]:
    """Files are stored before their resource's row. This deletes them if the row is then refused."""
    try:
        yield
    except (BetahatError, OSError) as error:
        # A commit that got no answer may still have happened. If it did not, clean-up removes the files.
        if getattr(error, "code", None) != "database_unavailable":
            discard_files(context, [resource])
        raise


def find_repeat(context: Context, idempotency: Idempotency | None) -> str | None:
    """The resource that an earlier request with this key created."""
    if idempotency is None:
        return None
    with context.database.read() as connection:
        return _first_resource(connection, idempotency)


def _first_resource(connection: sa.Connection, idempotency: Idempotency) -> str | None:
    first = connection.execute(tables.idempotency.select().filter_by(key=idempotency.key)).first()
    if first and first.fingerprint != idempotency.fingerprint:
        detail = "This Idempotency-Key was first sent with a different request. Use a new key for a new request."
        raise Invalid("idempotency_key_reused", detail)
    return first.resource if first else None


def _check_queue(context: Context, connection: sa.Connection) -> None:
    limit = context.settings.max_queued_jobs
    if queue.count_waiting(connection) >= limit:
        raise TooMany("queue_full", f"{limit:,} jobs are already waiting (max_queued_jobs). Try again shortly.")


def cancel(
    context: Context,
    table: sa.Table,
    resource: str,
    afterwards: Callable[[sa.Connection, str], None] = lambda *_: None,
) -> None:
    """`afterwards` runs in the same transaction, unless the work had finished."""
    with context.database.write() as connection:
        if queue.cancel(connection, table, resource):
            afterwards(connection, resource)
    context.notifier.finished(resource)


def remove(connection: sa.Connection, table: sa.Table, resource: str) -> None:
    """Deletes a resource's rows, stopping its job. Call `discard_files` once that is committed."""
    queue.cancel(connection, table, resource)
    connection.execute(table.delete().filter_by(id=resource))
    connection.execute(tables.idempotency.delete().filter_by(resource=resource))


def discard_files(context: Context, resources: Iterable[str]) -> None:
    """Wakes those who wait for deleted resources, and deletes their files."""
    for resource in resources:
        context.notifier.finished(resource)
        try:
            context.files.delete_all(resource)
        except OSError:
            logger.exception("Could not delete files; clean-up will try again", extra={"resource": resource})
