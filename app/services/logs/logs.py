"""Which logs there are, and which parts each has. Whatever changes a log's parts first locks the log's row."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from app.services import lifecycle, records
from app.services.context import Context
from app.services.logs.parts import LogPart, PartKind
from app.services.logs.reading import LogSnapshot
from app.spec.logs import LogSettings
from app.store.ids import new_id
from app.store.tables import log_parts, logs, models

_IS_LIVE = sa.and_(log_parts.c.log == logs.c.id, log_parts.c.replaced_at.is_(None))


def _count(kind: PartKind) -> sa.ColumnElement[int]:
    total = sa.cast(sa.func.coalesce(sa.func.sum(log_parts.c.n_rows), 0), sa.BigInteger)
    return sa.select(total).where(_IS_LIVE, log_parts.c.kind == kind).scalar_subquery()


_SHOWN = sa.select(
    *logs.c["id", "name", "created_at", "key", "time", "keep_days"],
    _count("predictions").label("n_rows"),
    _count("outcomes").label("n_labelled"),
    *logs.c["n_recorded", "n_dropped", "n_without_key", "n_without_time"],
)


def start(context: Context, name: str, settings: LogSettings) -> None:
    """Or changes the settings of a log that is there, which keeps its rows."""
    fields = settings.model_dump()
    with context.changes.write() as connection:
        known = sa.union_all(*(sa.select(table.c.id).filter_by(name=name) for table in (models, logs)))
        if connection.execute(known.limit(1)).first() is None:
            raise records.not_found("model", name)
        insert = context.database.upsert(logs).values(id=new_id("log"), name=name, **fields)
        connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=fields))


def show(context: Context, name: str) -> dict[str, Any]:
    with context.database.read() as connection:
        row = connection.execute(_SHOWN.where(logs.c.name == name)).first()
    if row is None:
        raise records.not_found("log", name)
    return records.every_field(row)


def list_logs(context: Context, paging: records.Paging) -> dict[str, Any]:
    return records.page(context, _SHOWN, paging, records.every_field)


def every_log(context: Context) -> list[dict[str, Any]]:
    with context.database.read() as connection:
        return list(map(records.every_field, connection.execute(_SHOWN)))


def delete(context: Context, name: str) -> None:
    with context.changes.write() as connection:
        log = connection.scalar(sa.select(logs.c.id).filter_by(name=name).with_for_update())
        if log is None:
            raise records.not_found("log", name)
        connection.execute(log_parts.delete().filter_by(log=log))
        connection.execute(logs.delete().filter_by(id=log))
    lifecycle.discard_files(context, [log])


def snapshot(context: Context, name: str) -> LogSnapshot:
    # One statement, so that the revision and the parts are of one moment.
    own = [column.label(f"log_{column.name}") for column in logs.c["id", "key", "time", "revision"]]
    query = sa.select(*own, log_parts).outerjoin_from(logs, log_parts, _IS_LIVE).where(logs.c.name == name)
    with context.database.read() as connection:
        rows = connection.execute(query.order_by(log_parts.c.id)).all()
    if not rows:
        raise records.not_found("log", name)
    parts = [LogPart.model_validate(row, from_attributes=True) for row in rows if row.id]
    log = rows[0]
    return LogSnapshot(log.log_id, name, log.log_key, log.log_time, log.log_revision, parts, context.files)


def lock(connection: sa.Connection, log: str) -> records.Record | None:
    """None if the log has been deleted."""
    query = sa.select(*logs.c["revision", "time", "swept_to"]).filter_by(id=log)
    return connection.execute(query.with_for_update()).first()


def add_to(connection: sa.Connection, log: str, **counts: int) -> None:
    connection.execute(logs.update().filter_by(id=log).values({name: logs.c[name] + n for name, n in counts.items()}))


def insert_parts(connection: sa.Connection, parts: Iterable[LogPart]) -> None:
    for part in parts:
        connection.execute(log_parts.insert(), part.model_dump())


def list_recorded(context: Context, part: LogPart) -> None:
    """Makes a stored part of new predictions count. Its writer and clean-up may both try, and it counts once."""
    with context.database.write() as connection:
        log = lock(connection, part.log)
        if log is None:
            context.files.delete(part.name)
            return
        if connection.scalar(sa.select(log_parts.c.id).filter_by(id=part.id)):
            return
        # A writer that was cut off for hours may offer a part that has since been listed, merged and swept.
        if part.id <= log.swept_to and part.name not in context.files.names(part.log):
            return
        insert_parts(connection, [part])
        undated = part.n_without_time if log.time else 0
        add_to(connection, part.log, n_recorded=part.n_rows, n_without_key=part.n_without_key, n_without_time=undated)
