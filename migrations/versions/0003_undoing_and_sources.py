"""What undoing an import needs, and database sources. Earlier imports stay, and cannot be undone."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table in ("users", "items"):
        op.add_column(table, sa.Column("successor", sa.Integer(), nullable=True))
    op.create_table(
        "repeats",
        sa.Column("dataset", sa.Integer(), primary_key=True),
        sa.Column("user_key", sa.Integer(), primary_key=True),
        sa.Column("time", sa.BigInteger(), primary_key=True),
        sa.Column("item_key", sa.Integer(), primary_key=True),
        sa.Column("kind", sa.SmallInteger(), primary_key=True),
        sa.Column("source", sa.Integer(), primary_key=True),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("session", sa.Text(), nullable=True),
        sa.Column("details", sa.Text(), nullable=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "property_changes",
        sa.Column("dataset", sa.Integer(), primary_key=True),
        sa.Column("key", sa.Integer(), primary_key=True),
        sa.Column("entity", sa.Text(), primary_key=True),
        sa.Column("source", sa.Integer(), primary_key=True),
        sa.Column("replaced", sa.Text(), nullable=False),
        sa.Column("offered", sa.Text(), nullable=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "imports",
        sa.Column("dataset", sa.Integer(), primary_key=True),
        sa.Column("source", sa.Integer(), primary_key=True),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("effects", sa.JSON(), nullable=False),
        sa.Column("undone", sa.JSON(), nullable=False),
        sa.Column("feed", sa.Text(), nullable=True),
        sa.Column("bookmark", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("seen", sa.LargeBinary(), nullable=True),
    )
    op.create_table(
        "sources",
        sa.Column("dataset", sa.Integer(), primary_key=True),
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("definition", sa.JSON(), nullable=False),
        sa.Column("password", sa.Text(), nullable=True),
    )
