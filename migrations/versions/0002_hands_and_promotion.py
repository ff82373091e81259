"""Workers that share a job's trials, what a job is doing, and how each model compared."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "hands",
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("dataset", sa.Integer(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("machine", sa.Text(), nullable=False),
        sa.Column("slots", sa.Integer(), nullable=False),
        sa.Column("joined_at", sa.Double(), nullable=False),
        sa.Column("lease_ends_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("token"),
    )
    op.add_column("jobs", sa.Column("activity", sa.JSON()))
    op.add_column("jobs", sa.Column("hands_wanted", sa.Integer()))
    op.add_column("trials", sa.Column("hand", sa.Text()))
    op.add_column("trials", sa.Column("task", sa.JSON()))
    op.add_column("models", sa.Column("evaluation", sa.JSON()))
    op.add_column("models", sa.Column("promotion", sa.JSON()))
