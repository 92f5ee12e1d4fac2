"""Which dataset a name means: the newest, where an append that failed does not count."""

import re

import sqlalchemy as sa

from app.services import records
from app.services.context import Context
from app.spec.columns import TableProfile, match_columns
from app.store.tables import datasets, parts

DEAD = ("failed", "cancelled")
_NO_NAMES = (None, "data frame", "blob", "-")
"""What the Python client, a browser and curl call a table that has no file."""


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

    Where it has no name, or the name has passed to another table, it is followed through its appends.
    """
    line = sa.select(parts.c.id).filter_by(id=earlier).cte(recursive=True)
    line = line.union_all(sa.select(parts.c.id).where(parts.c.previous == line.c.id))
    outlines = sa.select(*datasets.c["id", "name", "outline"])
    kept = outlines.where(datasets.c.id.in_(sa.select(line.c.id)))
    with context.database.read() as connection:
        versions = connection.execute(kept.order_by(datasets.c.id)).all()
        if not versions:
            return None
        name, last = versions[0].name, versions[-1]
        if name in _NO_NAMES:
            return last.id
        namesake = connection.execute(outlines.filter_by(id=newest(connection, name))).one()
    return last.id if namesake.outline and _is_another_table(namesake.outline, last.outline) else namesake.id


def _is_another_table(outline: str, earlier_outline: str) -> bool:
    """A later export may have gained or lost a column, but it has most of the earlier one's."""
    names, earlier = (
        [column.name for column in TableProfile.model_validate_json(each).columns]
        for each in (outline, earlier_outline)
    )
    return 2 * match_columns(earlier, names).count(None) >= len(earlier)
