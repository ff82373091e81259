"""Bringing the database schema up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from app.errors import ConflictError
from app.infra.database import Database

_APP = Path(__file__).parents[1]
# A wheel carries the migrations inside `app`; a checkout has them beside it.
MIGRATIONS = _APP / "_migrations" if (_APP / "_migrations").is_dir() else _APP.parent / "migrations"


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def _versions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()]


def require_known(version: str) -> None:
    if version not in _versions():
        raise ConflictError(
            f"The database has schema version {version}, from a later release. Upgrade recengine."
        )


def version_of(connection: Connection) -> str | None:
    """None for an empty database."""
    if (version := MigrationContext.configure(connection).get_current_revision()) is not None:
        require_known(version)
    return version


def upgrade(connection: Connection, version: str) -> None:
    """Call it while writing, with the schema locked."""
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, version)


def migrate(database: Database) -> str:
    """Returns the schema's version. Any number of processes may call this at once."""
    newest = _versions()[0]
    with database.connect() as connection:
        if version_of(connection) == newest:  # a start should not wait for a long write
            return newest
    with database.writing() as connection:
        database.dialect.lock_schema(connection)
        if version_of(connection) != newest:
            upgrade(connection, newest)
            database.dialect.guide_planner(connection)
    return newest
