"""Squares a log's files with the database."""

import time
from collections.abc import Sequence

import pyarrow as pa
import sqlalchemy as sa

from app.services.context import Context
from app.services.logs import logs
from app.services.logs.parts import RECORDED, LogPart, describe
from app.store import tables
from app.store.files import Files
from app.store.ids import age_in_seconds, is_id
from app.store.tables import log_parts


def sweep(context: Context, log: str) -> None:
    """Deletes the files that nothing needs, and lists recorded parts whose writer died first."""
    files = context.files
    stored = {name.partition("/")[2] for name in files.names(log)}
    with context.database.read() as connection:
        rows = connection.execute(sa.select(*log_parts.c["id", "replaced_at"]).filter_by(log=log)).all()
        swept_to = connection.scalar(sa.select(tables.logs.c.swept_to).filter_by(id=log)) or ""
    grace = context.settings.orphan_seconds
    replaced = [row.id for row in rows if row.replaced_at and row.replaced_at < time.time() - grace]
    for part in replaced:
        files.delete(f"{log}/{part}")

    failure = None
    for part in sorted(filter(is_id, stored - {row.id for row in rows})):
        try:
            # One that is older than `swept_to` has come back with a backup, and its rows are in another part.
            if part.startswith(RECORDED) and part > swept_to and (whole := _whole(files, f"{log}/{part}")):
                logs.list_recorded(context, whole)
            elif age_in_seconds(part) > grace + context.settings.job_seconds:
                files.delete(f"{log}/{part}")
        except OSError as error:
            # One damaged file must not keep the later ones from being listed.
            failure = error
    if failure:
        raise failure

    # Last, since `swept_to` must not pass a part that is still to be listed.
    if replaced:
        _forget(context, log, replaced)


def _whole(files: Files, name: str) -> LogPart | None:
    """None for a file that is still being copied, or never was to its end."""
    try:
        return describe(files, name)[0]
    except (pa.ArrowInvalid, FileNotFoundError):
        return None


def _forget(context: Context, log: str, replaced: Sequence[str]) -> None:
    with context.database.write() as connection:
        if locked := logs.lock(connection, log):
            newest = max([locked.swept_to, *(part for part in replaced if part.startswith(RECORDED))])
            connection.execute(tables.logs.update().filter_by(id=log).values(swept_to=newest))
            delete = log_parts.delete().filter_by(id=sa.bindparam("old"))
            connection.execute(delete, [{"old": part} for part in replaced])
