"""Brings the schema up to date, under a lock, so that servers may start together."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from filelock import FileLock

from app.store.database import Database

_ADVISORY_LOCK = int.from_bytes(b"betahat")
_IN_WHEEL = Path(__file__).parent / "alembic"
_IN_REPOSITORY = Path(__file__).parents[2] / "alembic"


def migrate(database: Database) -> None:
    if not database.is_sqlite:
        with database.write() as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            command.upgrade(alembic_config(connection), "head")
        return
    with FileLock(f"{database.engine.url.database}.lock"), database.read() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        # SQLite alters a table by copying and dropping it, which foreign keys would refuse or cascade.
        connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        command.upgrade(alembic_config(connection), "head")
        connection.commit()
        connection.exec_driver_sql("PRAGMA foreign_keys = ON")


def alembic_config(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    scripts = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_REPOSITORY
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    return config
