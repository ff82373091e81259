"""Find a dataset's unfinished or latest jobs without reading its whole history."""

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_index("jobs_by_kind", "jobs", ["dataset", "kind", "status", "number"])
