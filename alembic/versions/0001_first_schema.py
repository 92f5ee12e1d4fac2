"""The first schema."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_resources()
    _create_names()
    _create_operations()


def _create_resources() -> None:
    op.create_table(
        "datasets",
        *_long_work("datasets"),
        sa.Column("name", sa.String),
        sa.Column("sha256", sa.String),
        sa.Column("n_bytes", sa.BigInteger),
        sa.Column("n_rows", sa.BigInteger),
        sa.Column("n_columns", sa.Integer),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("outline", sa.Text),
        sa.Column("profile", sa.Text),
    )
    documents = ("request", "summary", "warnings", "report", "scoring", "cv", "history", "path")
    op.create_table(
        "models",
        *_long_work("models"),
        sa.Column("name", sa.String),
        sa.Column("version", sa.Integer),
        sa.Column("dataset", sa.String, index=True),
        sa.Column("test_rows", sa.String, index=True),
        sa.Column("scored", sa.JSON, nullable=False),
        *(sa.Column(name, sa.Text) for name in documents),
        sa.UniqueConstraint("name", "version", name="uq_models_name_version"),
    )
    op.create_table(
        "analyses",
        *_long_work("analyses"),
        _model("analyses"),
        sa.Column("type", sa.String, nullable=False),
        sa.Column("dataset", sa.String),
        sa.Column("has_scores", sa.Boolean, nullable=False),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("result", sa.Text),
    )


def _create_names() -> None:
    op.create_table(
        "aliases",
        *_key("aliases", "name", "alias"),
        sa.Column("id", sa.String, nullable=False),
        _model("aliases"),
        _created_at(),
    )
    op.create_table("versions", *_key("versions", "name"), sa.Column("last", sa.Integer, nullable=False))


def _create_operations() -> None:
    op.create_table(
        "jobs",
        *_key("jobs", "id"),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("queued_at", sa.Float, nullable=False),
        sa.Column("needs", sa.String, index=True),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("token", sa.String),
        sa.Column("host", sa.String),
        sa.Column("lease_until", sa.Float, nullable=False),
    )
    op.create_table(
        "api_keys",
        *_key("api_keys", "id"),
        _created_at(),
        sa.Column("name", sa.String),
        sa.Column("role", sa.String, nullable=False),
        sa.Column("sha256", sa.String, nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True)),
        sa.UniqueConstraint("sha256", name="uq_api_keys_sha256"),
    )
    op.create_table(
        "idempotency",
        *_key("idempotency", "key"),
        _created_at(),
        sa.Column("fingerprint", sa.String, nullable=False),
        sa.Column("resource", sa.String, nullable=False, index=True),
    )
    installation = op.create_table(
        "installation", *_key("installation", "id"), sa.Column("revision", sa.BigInteger, nullable=False)
    )
    op.bulk_insert(installation, [{"id": secrets.token_hex(6), "revision": 0}])


def _key(table: str, *names: str) -> list[Any]:
    columns = [sa.Column(name, sa.String, nullable=False) for name in names]
    return [*columns, sa.PrimaryKeyConstraint(*names, name=f"pk_{table}")]


def _created_at() -> sa.Column[Any]:
    return sa.Column("created_at", sa.DateTime(timezone=True), nullable=False)


def _model(table: str) -> sa.Column[Any]:
    reference = sa.ForeignKey("models.id", name=f"fk_{table}_model")
    return sa.Column("model", sa.String, reference, nullable=False, index=True)


def _long_work(table: str) -> list[Any]:
    return [
        *_key(table, "id"),
        _created_at(),
        sa.Column("status", sa.String, nullable=False, index=True),
        sa.Column("progress", sa.Float, nullable=False),
        sa.Column("stage", sa.String),
        sa.Column("error", sa.Text),
        sa.Column("attempt", sa.String),
    ]
