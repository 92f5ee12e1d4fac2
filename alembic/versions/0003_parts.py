"""Makes each dataset that has been read a list of one part. No file moves."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("append_to", sa.String))
    op.create_index("ix_datasets_append_to", "datasets", ["append_to"])
    parts = op.create_table(
        "parts",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("previous", sa.String),
        sa.Column("attempt", sa.String, nullable=False),
        sa.Column("n_rows", sa.BigInteger, nullable=False),
        sa.Column("sha256", sa.String),
        sa.Column("request", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_parts"),
        sa.ForeignKeyConstraint(["previous"], ["parts.id"], name="fk_parts_previous"),
    )
    op.create_index("ix_parts_previous", "parts", ["previous"])
    copied = ["id", "attempt", "n_rows", "sha256", "request"]
    datasets = sa.table("datasets", *map(sa.column, [*copied, "status"]))
    op.execute(parts.insert().from_select(copied, sa.select(*datasets.c[*copied]).filter_by(status="ready")))
