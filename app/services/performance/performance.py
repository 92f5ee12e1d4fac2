"""Gathers what a log's report needs from the database, and keeps its latest figures there for `/metrics`."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import sqlalchemy as sa
from pydantic import BaseModel

from app.errors import BetahatError, NotFound, Unavailable
from app.progress import Progress
from app.services.context import Context, table_limits
from app.services.evaluation.stored_model import Storage, stored_model
from app.services.logs.logs import snapshot
from app.services.models import documents, registry
from app.services.performance.report import LoggedModels, latest_figures, write_report
from app.spec.performance import LatestPerformance, PeriodLength
from app.store.tables import logs

logger = logging.getLogger(__name__)


class _Kept(BaseModel):
    figures: LatestPerformance | None
    as_of: int | None = None
    """The log's `_CHANGES` when clean-up worked them out."""


_CHANGES = (logs.c.n_recorded + logs.c.revision).label("changes")
"""Rises with every prediction, outcome and expiry."""


def prepare_report(
    context: Context, name: str, by: PeriodLength, scratch: Path, reply: Path
) -> Callable[[], LatestPerformance | None]:
    """The call that writes the report. It needs no database, and can be pickled."""
    return partial(write_report, gather(context, name, scratch), by, reply)


def gather(context: Context, name: str, scratch: Path) -> LoggedModels:
    log = snapshot(context, name)
    subjects = {}
    for model_id in {part.model for part in log.parts}:
        with suppress(NotFound):
            model = registry.find_ready(context, model_id)
            subjects[model_id] = stored_model(context, model, documents.load_report(context, model))
    return LoggedModels(log, subjects, Storage(context.files, scratch, table_limits(context.settings)))


def keep(context: Context, name: str, figures: LatestPerformance | None, as_of: int | None = None) -> None:
    """A report is still given when the database cannot be written to."""
    kept = _Kept(figures=figures, as_of=as_of).model_dump_json()
    with suppress(Unavailable), context.database.write(durable=False) as connection:
        connection.execute(logs.update().filter_by(name=name).values(latest=kept))


def kept_figures(context: Context) -> dict[str, LatestPerformance]:
    """By the log's name."""
    with context.database.read() as connection:
        rows = connection.execute(sa.select(logs.c.name, logs.c.latest).where(logs.c.latest.is_not(None))).all()
    return {row.name: figures for row in rows if (figures := _Kept.model_validate_json(row.latest).figures)}


def refresh(context: Context) -> None:
    """Of each log that has changed, so that an alert does not wait for somebody to ask for a report."""
    with context.database.read() as connection:
        rows = connection.execute(sa.select(logs.c.name, logs.c.latest, _CHANGES)).all()
    for row in rows:
        if row.latest and _Kept.model_validate_json(row.latest).as_of == row.changes:
            continue
        try:
            with context.scratch.folder() as scratch:
                call = partial(_in_child, gather(context, row.name, scratch))
                keep(context, row.name, context.children["upload"].run(call, 1, lambda *_: None), row.changes)
        except BetahatError as error:
            logger.warning("Could not work out a log's latest figures", extra={"log": row.name, "code": error.code})


def _in_child(logged: LoggedModels, progress: Progress) -> LatestPerformance | None:
    return latest_figures(logged)
