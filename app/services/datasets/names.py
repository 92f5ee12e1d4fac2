"""Which dataset a name means: the newest, where an append that failed does not count."""

import re

import sqlalchemy as sa

from app.services import records
from app.services.context import Context
from app.store.tables import datasets, parts

DEAD = ("failed", "cancelled")


def find_id(context: Context, ref: str) -> str:
    """A name means the newest dataset of that name. An id is taken as it is."""
    if re.fullmatch("ds_[0-9a-f]*", ref):
        return ref
    with context.database.read() as connection:
        found = newest(connection, ref)
    if found is None:
        raise records.not_found("dataset", ref)
    return found


def newest(connection: sa.Connection, name: str) -> str | None:
    """Ids are made before appends take their turns, so one that was appended to can have the later id."""
    later = datasets.alias("later")
    is_followed = sa.exists().where(
        later.c.append_to == datasets.c.id, later.c.name == name, later.c.status.not_in(DEAD)
    )
    counts = datasets.c.append_to.is_(None) | datasets.c.status.not_in(DEAD)
    return connection.scalar(sa.select(sa.func.max(datasets.c.id)).where(datasets.c.name == name, counts, ~is_followed))


def newest_version(context: Context, earlier: str) -> str | None:
    """The newest dataset of the name that `earlier` has, or had until it was deleted. None if nothing is left of it.

    A dataset without a name is followed through those that were appended to it.
    """
    line = sa.select(parts.c.id).filter_by(id=earlier).cte(recursive=True)
    line = line.union_all(sa.select(parts.c.id).where(parts.c.previous == line.c.id))
    kept = sa.select(datasets.c.id, datasets.c.name).where(datasets.c.id.in_(sa.select(line.c.id)))
    with context.database.read() as connection:
        versions = connection.execute(kept.order_by(datasets.c.id)).all()
        if not versions:
            return None
        return versions[-1].id if versions[0].name is None else newest(connection, versions[0].name)
