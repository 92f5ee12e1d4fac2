"""The declared schema. A test holds it equal to what the migrations build.

Documents are JSON in text columns: replies pass them on unparsed, and JSONB would reorder keys and refuse NUL.
They come last in each table, so that SQLite reads a status without walking through them.
"""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Column

metadata = sa.MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


class SafeText(sa.TypeDecorator[str]):
    """Text that may come from a caller. PostgreSQL refuses NUL, even in a look-up."""

    impl = sa.String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\N{REPLACEMENT CHARACTER}").encode(errors="replace").decode()


class UtcDateTime(sa.TypeDecorator[datetime]):
    """Comes back in UTC from both databases."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def _created_at() -> Column[datetime]:
    return Column("created_at", UtcDateTime, nullable=False, default=lambda: datetime.now(UTC))


def _long_work() -> list[Column[Any]]:
    """What every resource that a job produces has."""
    return [
        Column("id", SafeText, primary_key=True),
        _created_at(),
        Column("status", SafeText, nullable=False, default="queued", index=True),
        Column("progress", sa.Float, nullable=False, default=0),
        Column("stage", SafeText),
        Column("error", sa.Text),
        # The token of the attempt that is running or that succeeded. The resource's files are named after it.
        Column("attempt", SafeText),
    ]


datasets = sa.Table(
    "datasets",
    metadata,
    *_long_work(),
    Column("name", SafeText),
    Column("sha256", SafeText),
    Column("n_bytes", sa.BigInteger),
    Column("n_rows", sa.BigInteger),
    Column("n_columns", sa.Integer),
    # The dataset whose rows come first. Not a foreign key: either can be deleted.
    Column("append_to", SafeText, index=True),
    Column("request", sa.Text, nullable=False),
    # The profile without histograms and warnings. Every job parses it, and a wide table's profile is large.
    Column("outline", sa.Text),
    Column("profile", sa.Text),
)

# The rows that one dataset's job wrote, under that dataset's id. A dataset is its own part and all those before it,
# so a part outlives its dataset for as long as another follows it.
parts = sa.Table(
    "parts",
    metadata,
    Column("id", SafeText, primary_key=True),
    Column("previous", SafeText, sa.ForeignKey("parts.id"), index=True),
    Column("attempt", SafeText, nullable=False),
    Column("n_rows", sa.BigInteger, nullable=False),
    Column("n_rewritten", sa.BigInteger, nullable=False, server_default="0"),
    Column("sha256", SafeText),
    Column("request", sa.Text, nullable=False),
)

models = sa.Table(
    "models",
    metadata,
    *_long_work(),
    Column("name", SafeText),
    Column("version", sa.Integer),
    # Not a foreign key: a model outlives its dataset.
    Column("dataset", SafeText, index=True),
    Column("test_rows", SafeText, index=True),
    Column("scored", sa.JSON, nullable=False, default=[]),
    Column("request", sa.Text),
    Column("summary", sa.Text),
    Column("warnings", sa.Text),
    Column("report", sa.Text),
    Column("scoring", sa.Text),
    Column("cv", sa.Text),
    Column("history", sa.Text),
    Column("path", sa.Text),
    # Of a retrained version: what was asked for, and how it did against the champion.
    Column("retraining", sa.Text),
    Column("challenge", sa.Text),
    sa.UniqueConstraint("name", "version"),
)

analyses = sa.Table(
    "analyses",
    metadata,
    *_long_work(),
    Column("model", SafeText, sa.ForeignKey("models.id"), nullable=False, index=True),
    Column("type", SafeText, nullable=False),
    Column("dataset", SafeText),
    Column("has_scores", sa.Boolean, nullable=False, default=False),
    Column("request", sa.Text, nullable=False),
    Column("result", sa.Text),
)

aliases = sa.Table(
    "aliases",
    metadata,
    Column("name", SafeText, primary_key=True),
    Column("alias", SafeText, primary_key=True),
    Column("id", SafeText, nullable=False),
    Column("model", SafeText, sa.ForeignKey("models.id"), nullable=False, index=True),
    _created_at(),
)

# These outlive their alias, their model and their key, so nothing here is a foreign key.
alias_moves = sa.Table(
    "alias_moves",
    metadata,
    Column("id", SafeText, primary_key=True),
    _created_at(),
    Column("name", SafeText, nullable=False, index=True),
    Column("alias", SafeText, nullable=False),
    Column("model", SafeText),
    Column("version", sa.Integer),
    Column("key", SafeText),
    Column("reason", SafeText),
)

versions = sa.Table(
    "versions",
    metadata,
    Column("name", SafeText, primary_key=True),
    Column("last", sa.Integer, nullable=False),
)

logs = sa.Table(
    "logs",
    metadata,
    Column("id", SafeText, primary_key=True),
    _created_at(),
    Column("name", SafeText, nullable=False, unique=True),
    Column("key", SafeText, nullable=False),
    Column("time", SafeText),
    Column("keep_days", sa.Float, nullable=False),
    Column("n_recorded", sa.BigInteger, nullable=False, default=0),
    Column("n_dropped", sa.BigInteger, nullable=False, default=0),
    Column("n_without_key", sa.BigInteger, nullable=False, default=0),
    Column("n_without_time", sa.BigInteger, nullable=False, default=0),
    # Rises when outcomes are posted or rows expire. Work that began at an earlier one is done again.
    Column("revision", sa.BigInteger, nullable=False, default=0),
    # The newest recorded part that has been replaced and forgotten. Clean-up lists no file as old as that.
    Column("swept_to", SafeText, nullable=False, default=""),
    Column("latest", sa.Text),
)

log_parts = sa.Table(
    "log_parts",
    metadata,
    Column("id", SafeText, primary_key=True),
    Column("log", SafeText, sa.ForeignKey("logs.id"), nullable=False),
    # Not a foreign key: the rows outlive the model that predicted them.
    Column("model", SafeText, nullable=False),
    Column("kind", SafeText, nullable=False),
    Column("n_rows", sa.BigInteger, nullable=False),
    Column("n_without_key", sa.BigInteger, nullable=False),
    Column("n_without_time", sa.BigInteger, nullable=False),
    Column("n_bytes", sa.BigInteger, nullable=False),
    Column("oldest", sa.Float, nullable=False),
    # A part that was merged or has expired keeps its file for a while, since a reader or a backup may want it.
    Column("replaced_at", sa.Float),
    sa.Index(None, "log", "replaced_at"),
)

# Unfinished work only. A job has its resource's id.
jobs = sa.Table(
    "jobs",
    metadata,
    Column("id", SafeText, primary_key=True),
    Column("kind", SafeText, nullable=False),
    Column("queued_at", sa.Float, nullable=False),
    # The dataset that the job reads: it waits while that is being read, and keeps it from being deleted.
    Column("needs", SafeText, index=True),
    Column("attempts", sa.Integer, nullable=False, default=0),
    Column("token", SafeText),
    Column("host", SafeText),
    Column("lease_until", sa.Float, nullable=False, default=0),
)

api_keys = sa.Table(
    "api_keys",
    metadata,
    Column("id", SafeText, primary_key=True),
    _created_at(),
    Column("name", SafeText),
    Column("role", SafeText, nullable=False),
    Column("sha256", SafeText, nullable=False, unique=True),
    Column("revoked_at", UtcDateTime),
)

idempotency = sa.Table(
    "idempotency",
    metadata,
    Column("key", SafeText, primary_key=True),
    _created_at(),
    Column("fingerprint", SafeText, nullable=False),
    Column("resource", SafeText, nullable=False, index=True),
)

# One row. `id` names this database's folder in storage; `revision` rises whenever cached keys or refs go stale.
installation = sa.Table(
    "installation",
    metadata,
    Column("id", SafeText, primary_key=True),
    Column("revision", sa.BigInteger, nullable=False),
)
