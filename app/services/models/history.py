"""Warnings that depend on the models that came before. They are added in the transaction that stores a model."""

from collections.abc import Iterator

import orjson
import sqlalchemy as sa

from app.errors import Notice
from app.jobs.kinds import RowValues
from app.services.models.documents import with_warnings
from app.store.tables import models


def with_history_warnings(connection: sa.Connection, model: str, columns: RowValues) -> RowValues:
    """The model's row exists, and is about to get these `columns`."""
    notices = [*_target_changed(connection, model, columns["report"]), *_reuse(connection, columns.get("test_rows"))]
    return with_warnings(columns, notices)


def _target_changed(connection: sa.Connection, model: str, report: str) -> Iterator[Notice]:
    own = connection.execute(sa.select(models.c.name, models.c.version).filter_by(id=model)).one()
    if own.name is None:
        return
    earlier = sa.select(models.c.version, models.c.report).filter_by(name=own.name, status="ready")
    previous = connection.execute(
        earlier.where(models.c.version < own.version).order_by(models.c.version.desc()).limit(1)
    ).first()
    if previous is None:
        return
    before, now = (orjson.loads(text)["spec"]["target"] for text in (previous.report, report))
    if before != now:
        message = (
            f"{own.name}:{previous.version} predicts {before!r}, and this version predicts {now!r}. Callers of "
            f"{own.name!r} now get this one, unless a `prod` alias points elsewhere. If that was not meant, delete it."
        )
        yield Notice(code="target_changed", message=message)


def _reuse(connection: sa.Connection, test_rows: str | None) -> Iterator[Notice]:
    if test_rows and (earlier := connection.scalar(sa.select(sa.func.count()).where(models.c.test_rows == test_rows))):
        message = (
            f"{earlier:,} earlier {'model was' if earlier == 1 else 'models were'} scored on these same test rows. "
            "Choosing among them by their test scores makes the winner's too hopeful: choose by cross-validation."
        )
        yield Notice(code="test_set_reused", message=message)
