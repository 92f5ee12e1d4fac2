"""Brings the schema up to date, under a lock, so that servers may start together."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock

from app.errors import Unavailable
from app.store.database import Database, reason_of
from app.store.tables import installation, metadata

_ADVISORY_LOCK = int.from_bytes(b"betahat")
_IN_WHEEL = Path(__file__).parent / "alembic"
_IN_REPOSITORY = Path(__file__).parents[2] / "alembic"


def migrate(database: Database) -> bool:
    """Whether the database was new. One that cannot be used is refused with the reason."""
    try:
        with (_locked_file if database.is_sqlite else _locked_server)(database) as connection:
            tables = sa.inspect(connection).get_table_names()
            new = installation.name not in tables
            if new and (taken := sorted({"alembic_version", *metadata.tables} & set(tables))):
                raise _unusable(database, f"another application has the table {taken[0]}, so give Betahat its own")
            command.upgrade(alembic_config(connection), "head")
            return new
    except CommandError:
        raise _unusable(database, "its schema is of a later release of Betahat") from None
    except (sa.exc.DBAPIError, sa.exc.ArgumentError) as error:
        raise _unusable(database, reason_of(error)) from None
    except Unavailable as error:
        if isinstance(error.__cause__, Exception):
            raise _unusable(database, reason_of(error.__cause__)) from None
        raise


@contextmanager
def _locked_server(database: Database) -> Iterator[sa.Connection]:
    with database.write() as connection:
        database.require_writable(connection)
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        yield connection


@contextmanager
def _locked_file(database: Database) -> Iterator[sa.Connection]:
    with FileLock(f"{database.engine.url.database}.lock"), database.read() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        # SQLite alters a table by copying and dropping it, which foreign keys would refuse or cascade.
        connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield connection
        connection.commit()
        connection.exec_driver_sql("PRAGMA foreign_keys = ON")


def _unusable(database: Database, reason: str) -> Unavailable:
    return Unavailable("database_unavailable", f"The database {database.place} cannot be used: {reason}.")


def alembic_config(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    scripts = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_REPOSITORY
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    return config
