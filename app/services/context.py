"""What every use case works with."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path

import sqlalchemy as sa

from app.jobs.children import ChildPool
from app.jobs.kinds import Lane
from app.jobs.notifier import Notifier
from app.jobs.supervisor import JobContext
from app.jobs.tasks import Tasks
from app.services.change_feed import ChangeFeed
from app.settings import Settings
from app.spec.reading import TableLimits
from app.store import privacy
from app.store.database import Database
from app.store.files import Files
from app.store.migrate import migrate
from app.store.scratch import Scratch
from app.store.tables import installation

_WARM_UPS: dict[Lane, str] = {
    "upload": "app.services.datasets.job:warm_up",
    "training": "app.services.training.job:warm_up",
}


@dataclass(frozen=True)
class Context(JobContext):
    changes: ChangeFeed
    tasks: Tasks
    is_new: bool
    """Whether opening it created the database."""


@contextmanager
def open_context(settings: Settings) -> Iterator[Context]:
    """Migrates the database first. No child process starts until one is needed."""
    privacy.create_privately()
    settings.data_dir.mkdir(parents=True, exist_ok=True)
    privacy.close_data_dir(settings.data_dir)
    with ExitStack() as stack:
        database = Database(settings)
        stack.callback(database.engine.dispose)
        is_new = migrate(database)
        with database.read() as connection:
            folder = connection.execute(sa.select(installation.c.id)).scalar_one()
        files = Files(settings.storage_url or str(settings.data_dir.resolve() / "files"), folder)
        files.require_usable()
        # Either may lie outside the data directory.
        if database.is_sqlite:
            privacy.close_to_others(*privacy.sqlite_files(Path(database.place)))
        if files.is_local:
            privacy.close_to_others(Path(files.path()))
        scratch = stack.enter_context(closing(Scratch(settings.data_dir)))
        children = {lane: stack.enter_context(closing(ChildPool(name, settings))) for lane, name in _WARM_UPS.items()}
        yield Context(
            settings=settings,
            database=database,
            files=files,
            scratch=scratch,
            notifier=Notifier(database),
            children=children,
            changes=ChangeFeed(database, settings.cache_grace_seconds),
            tasks=Tasks(children["upload"], settings.scoring_workers),
            is_new=is_new,
        )


def table_limits(settings: Settings) -> TableLimits:
    return TableLimits(**{limit.name: int(getattr(settings, limit.name)) for limit in fields(TableLimits)})
