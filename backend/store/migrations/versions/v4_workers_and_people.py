"""Workers, annotators, what they did to the proposals, and orders to mine."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    document = sa.JSON(none_as_null=True)
    op.create_table(
        "workers",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("is_trainer", sa.Boolean(), nullable=False),
        sa.Column("rules", document),
        sa.Column("seen_at", sa.Double(), nullable=False),
    )
    op.add_column("projects", sa.Column("people", document))
    op.add_column("projects", sa.Column("left_out", sa.JSON()))
    op.add_column("projects", sa.Column("mining", document))
    op.add_column("checks", sa.Column("fixes", document))
    op.add_column("activities", sa.Column("worker", sa.String()))
    op.add_column("activities", sa.Column("failures", sa.Integer(), nullable=False, server_default="0"))
    # The next reading of each project fills in the fixes.
    op.execute("UPDATE projects SET read_whole_at = 0")
