"""Removes stored files that nothing refers to. Files are listed before rows are read, so live work is never touched."""

from collections import defaultdict
from collections.abc import Iterable

import sqlalchemy as sa

from app.jobs.kinds import attempt_of
from app.store.database import Database
from app.store.files import Files
from app.store.ids import age_in_seconds, is_id
from app.store.tables import analyses, datasets, logs, models, parts


def remove_dead_attempts(database: Database, files: Files, table: sa.Table, resource: str) -> None:
    names = files.names(resource)
    owners = sa.union_all(*(sa.select(owner.c.attempt).filter_by(id=resource) for owner in (table, parts)))
    with database.read() as connection:
        row = connection.execute(owners).first()
    if row is None:
        files.delete_all(resource)
    else:
        _remove_others(files, names, row.attempt)


def remove_orphans(database: Database, files: Files, older_than: float) -> None:
    """An upload is stored just before its row is, so a folder without a row is spared while it is young."""
    folders: dict[str, list[str]] = defaultdict(list)
    for name in files.names():
        folders[name.partition("/")[0]].append(name)
    owners = [sa.select(table.c.id, table.c.attempt) for table in (datasets, parts, models, analyses)]
    rows = sa.union_all(*owners, sa.select(logs.c.id, sa.null()))
    with database.read() as connection:
        attempts = {row.id: row.attempt for row in connection.execute(rows)}
    for resource, names in folders.items():
        if resource in attempts:
            _remove_others(files, names, attempts[resource])
        elif is_id(resource) and age_in_seconds(resource) > older_than:
            files.delete_all(resource)


def remove_unused_parts(connection: sa.Connection) -> set[str]:
    """Deletes the rows of parts that no dataset holds. Their files may go once that is committed."""
    later = parts.alias("later")
    has_dataset = sa.exists().where(datasets.c.id == parts.c.id)
    is_followed = sa.exists().where(later.c.previous == parts.c.id)
    removed: set[str] = set()
    while last := connection.scalars(sa.select(parts.c.id).where(~has_dataset, ~is_followed)).all():
        connection.execute(parts.delete().where(parts.c.id.in_(last)))
        removed.update(last)
    return removed


def _remove_others(files: Files, names: Iterable[str], attempt: str | None) -> None:
    for name in names:
        if attempt_of(name) not in (None, attempt):
            files.delete(name)
