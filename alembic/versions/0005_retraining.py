"""Retrained versions, and the history of aliases."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("models", sa.Column("retraining", sa.Text))
    op.add_column("models", sa.Column("challenge", sa.Text))
    op.create_table(
        "alias_moves",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("alias", sa.String, nullable=False),
        sa.Column("model", sa.String),
        sa.Column("version", sa.Integer),
        sa.Column("key", sa.String),
        sa.Column("reason", sa.String),
        sa.PrimaryKeyConstraint("id", name="pk_alias_moves"),
    )
    op.create_index("ix_alias_moves_name", "alias_moves", ["name"])
    # Each alias starts its history where it points now, so that its next move has a way back.
    op.execute(
        "INSERT INTO alias_moves (id, created_at, name, alias, model, version, reason) "
        "SELECT 'mov' || substr(a.id, 4), a.created_at, a.name, a.alias, a.model, m.version, "
        "'Its moves since this time, up to this version, were not recorded.' "
        "FROM aliases a JOIN models m ON m.id = a.model"
    )
