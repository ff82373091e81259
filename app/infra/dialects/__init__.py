"""Every difference between SQLite and PostgreSQL."""

from app.infra.dialects.base import EVENT, Insertion
from app.infra.dialects.postgres import Postgres
from app.infra.dialects.sqlite import Sqlite

__all__ = ["DIALECTS", "EVENT", "Insertion"]

DIALECTS: dict[str, type[Sqlite | Postgres]] = {
    "sqlite": Sqlite,
    "postgresql": Postgres,
    "postgres": Postgres,
}
