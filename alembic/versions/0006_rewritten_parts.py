"""A part may begin with the rows of the last parts before it, and then stands in their place."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("parts", sa.Column("n_rewritten", sa.BigInteger, nullable=False, server_default="0"))
