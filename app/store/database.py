"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from app.errors import Unavailable
from app.outages import disk_full
from app.settings import Settings

# Without these, a server that vanishes from the network holds each caller for many minutes.
_POSTGRES_TIMEOUTS = {"connect_timeout": 3, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 10_000}
_POSTGRES_DISK_FULL = "53100"


class Database:
    def __init__(self, settings: Settings) -> None:
        default = sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / "betahat.sqlite"))
        url = sa.make_url(settings.database_url.get_secret_value()) if settings.database_url else default
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(url) if self.is_sqlite else _postgres_engine(url)
        # SQLite's own wait for the write lock sleeps in growing steps; threads of one process need not.
        self._writer = threading.Lock() if self.is_sqlite else nullcontext()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with _outages(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[sa.Connection]:
        """A transaction. On SQLite it is the only writer; on PostgreSQL, lock the rows that it depends on.

        One that is not `durable` does not wait for the disk, and a power cut may undo it.
        """
        with _outages(), self._writer, self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif not durable:
                connection.exec_driver_sql("SET LOCAL synchronous_commit = off")
            yield connection

    def upsert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """An insert that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    @property
    def clock(self) -> sa.ColumnElement[float]:
        """Seconds since 1970 by the database, so that leases do not depend on the workers' clocks agreeing."""
        on_sqlite = "((julianday('now') - 2440587.5) * 86400)"
        return sa.literal_column(on_sqlite if self.is_sqlite else "date_part('epoch', clock_timestamp())", sa.Float)


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(url, connect_args={"timeout": 30}, pool_size=10, max_overflow=-1, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.isolation_level = None
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    return sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={name: value for name, value in _POSTGRES_TIMEOUTS.items() if name not in url.query},
        pool_size=10,
        max_overflow=5,
        pool_pre_ping=True,
        hide_parameters=True,
    )


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
        cause = getattr(error, "orig", None)
        full_on_sqlite = getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        if full_on_sqlite or getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL:
            raise disk_full() from error
        raise Unavailable("database_unavailable", "The database does not answer. Try again shortly.") from error
