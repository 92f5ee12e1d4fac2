"""Connections and transactions, alike on SQLite and PostgreSQL."""

import logging
import re
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from app.errors import Unavailable
from app.outages import disk_full
from app.settings import Settings

_POSTGRES_DEFAULTS = {
    # Without these, a server that vanishes from the network holds each caller for many minutes.
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
    # From a database in SQL_ASCII, text would come as bytes.
    "client_encoding": "utf8",
}
_POSTGRES_DISK_FULL = "53100"
_POSTGRES_READ_ONLY = "25006"
_SEVERAL_HOSTS = re.compile(r"(?P<start>[\w+]+://(?:[^@]*@)?)(?P<hosts>[^/?@]*,[^/?@]*)(?P<rest>(?:[/?][^@]*)?)")
_REPEAT_SECONDS = 60

logger = logging.getLogger(__name__)
# A command has set up no log, and gives the reason in its own message.
logger.addHandler(logging.NullHandler())


class Database:
    def __init__(self, settings: Settings) -> None:
        self.engine = _engine(settings)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self._logged = ("", 0.0)
        # SQLite's own wait for the write lock sleeps in growing steps; threads of one process need not.
        self._writer = threading.Lock() if self.is_sqlite else nullcontext()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._outages(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[sa.Connection]:
        """A transaction. On SQLite it is the only writer; on PostgreSQL, lock the rows that it depends on.

        One that is not `durable` does not wait for the disk, and a power cut may undo it.
        """
        with self._outages(), self._writer, self.engine.begin() as connection:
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

    @property
    def place(self) -> str:
        """For messages. It has no password."""
        url = self.engine.url
        return str(url.database) if self.is_sqlite else f"{url.database or ''} on {url.host or url.query.get('host')}"

    def require_writable(self, connection: sa.Connection) -> None:
        """A standby answers every read."""
        if not self.is_sqlite and connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "on":
            raise _read_only()

    @contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            outage = _outage(error)
            if outage is None:
                raise
            self._log(reason_of(error))
            raise outage from error

    def _log(self, reason: str) -> None:
        """Each new reason at once, and the same one now and then: the database is polled many times a second."""
        last, when = self._logged
        if reason != last or time.monotonic() > when + _REPEAT_SECONDS:
            self._logged = reason, time.monotonic()
            logger.warning("The database failed", extra={"reason": reason})


def reason_of(error: Exception) -> str:
    """The driver's first line. Later ones may quote a statement or its values."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".")


def _engine(settings: Settings) -> sa.Engine:
    if settings.database_url is None:
        return _sqlite_engine(sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / "betahat.sqlite")))
    url = _parsed(settings.database_url.get_secret_value())
    if url and url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return _sqlite_engine(url)
    if url and url.get_backend_name() in ("postgresql", "postgres"):
        return _postgres_engine(url)
    # The URL is not quoted, since it may hold a password.
    detail = "The database URL must be like postgresql://user:password@host:5432/name or sqlite:////path/to/file."
    raise Unavailable("database_unavailable", detail)


def _parsed(text: str) -> sa.URL | None:
    # SQLAlchemy takes libpq's list of hosts, `one:5432,two:5432`, only in the query.
    listed = _SEVERAL_HOSTS.fullmatch(text)
    try:
        if listed is None:
            return sa.make_url(text)
        hosts = [host if re.search(r":\d+$", host) else f"{host}:5432" for host in listed["hosts"].split(",")]
        names, ports = zip(*(host.rsplit(":", 1) for host in hosts), strict=True)
        query = {"host": ",".join(name.strip("[]") for name in names), "port": ",".join(ports)}
        url = sa.make_url(listed["start"] + listed["rest"])
        return url.set(query={"target_session_attrs": "read-write", **url.query, **query})
    except (sa.exc.ArgumentError, ValueError):
        return None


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
        connect_args={name: value for name, value in _POSTGRES_DEFAULTS.items() if name not in url.query},
        pool_size=10,
        max_overflow=5,
        pool_pre_ping=True,
        hide_parameters=True,
    )


def _outage(error: Exception) -> Unavailable | None:
    cause = getattr(error, "orig", None)
    state = getattr(cause, "sqlstate", None)
    if state == _POSTGRES_DISK_FULL or getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
        return disk_full()
    if state == _POSTGRES_READ_ONLY:
        return _read_only()
    if isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError | sa.exc.TimeoutError):
        return Unavailable("database_unavailable", "The database does not answer. Try again shortly.")
    return None


def _read_only() -> Unavailable:
    return Unavailable("database_unavailable", "The database is read-only, and Betahat must be able to write to it.")
