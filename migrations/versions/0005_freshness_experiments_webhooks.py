"""Automatic jobs, experiments and webhooks. Earlier models count as current, and as chosen by hand."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column(
        "datasets", sa.Column("event_changes", sa.BigInteger(), nullable=False, server_default="0")
    )
    op.add_column("jobs", sa.Column("trigger", sa.Text()))
    op.add_column("jobs", sa.Column("changes_seen", sa.BigInteger()))
    op.create_table(
        "freshness",
        sa.Column("dataset", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("policy", sa.JSON(), nullable=False),
        sa.Column("chosen_at", sa.Double()),
        sa.Column("chosen_changes", sa.BigInteger()),
    )
    op.create_table(
        "experiments",
        sa.Column("dataset", sa.Integer(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("id", sa.Text()),
        sa.Column("definition", sa.JSON(), nullable=False),
        sa.Column("salt", sa.Text(), nullable=False),
        sa.Column("totals", sa.JSON(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("stopped_at", sa.Double()),
    )
    op.create_table(
        "participants",
        sa.Column("dataset", sa.Integer(), primary_key=True),
        sa.Column("user_key", sa.Integer(), primary_key=True),
        sa.Column("experiment", sa.Integer(), primary_key=True),
        sa.Column("unit", sa.Integer(), primary_key=True),
        sa.Column("arm", sa.SmallInteger(), nullable=False),
        sa.Column("lists", sa.BigInteger(), nullable=False),
        sa.Column("clicks", sa.BigInteger(), nullable=False),
        sa.Column("conversions", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "responses",
        sa.Column("dataset", sa.Integer(), primary_key=True),
        sa.Column("user_key", sa.Integer(), primary_key=True),
        sa.Column("experiment", sa.Integer(), primary_key=True),
        sa.Column("recomm_id", sa.Text(), primary_key=True),
        sa.Column("outcome", sa.Text(), primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "webhooks",
        sa.Column("dataset", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=False),
    )
    op.create_table(
        "deliveries",
        sa.Column("dataset", sa.Integer(), primary_key=True),
        sa.Column("job", sa.Text(), primary_key=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double()),
    )
    op.create_index("deliveries_by_time", "deliveries", ["due_at"])

    op.execute(
        "UPDATE datasets SET event_changes = (SELECT count(*) FROM events "
        "WHERE events.dataset = datasets.key AND events.source <= datasets.published_import)"
    )
    op.execute(
        "UPDATE jobs SET changes_seen = (SELECT event_changes FROM datasets "
        "WHERE datasets.key = jobs.dataset) WHERE kind IN ('training', 'tuning')"
    )
    op.execute(
        """INSERT INTO freshness (dataset, policy) SELECT key, '{"keepRecipe": true}' """
        "FROM datasets WHERE key IN (SELECT dataset FROM models)"
    )
