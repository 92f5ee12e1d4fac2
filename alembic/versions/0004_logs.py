"""Adds prediction logs and their parts."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    counts = ("n_recorded", "n_dropped", "n_without_key", "n_without_time", "revision")
    op.create_table(
        "logs",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("time", sa.String),
        sa.Column("keep_days", sa.Float, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in counts),
        sa.Column("swept_to", sa.String, nullable=False),
        sa.Column("latest", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_logs"),
        sa.UniqueConstraint("name", name="uq_logs_name"),
    )
    sizes = ("n_rows", "n_without_key", "n_without_time", "n_bytes")
    op.create_table(
        "log_parts",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("log", sa.String, nullable=False),
        sa.Column("model", sa.String, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in sizes),
        sa.Column("oldest", sa.Float, nullable=False),
        sa.Column("replaced_at", sa.Float),
        sa.PrimaryKeyConstraint("id", name="pk_log_parts"),
        sa.ForeignKeyConstraint(["log"], ["logs.id"], name="fk_log_parts_log"),
    )
    op.create_index("ix_log_parts_log_replaced_at", "log_parts", ["log", "replaced_at"])
