"""Bringing the database schema up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from app.errors import ConflictError
from app.infra.database import Database

_APP = Path(__file__).parents[1]
# A wheel carries the migrations inside `app`; a checkout has them beside it.
MIGRATIONS = _APP / "_migrations" if (_APP / "_migrations").is_dir() else _APP.parent / "migrations"


def migrate(database: Database) -> str:
    """Returns the schema's version. Any number of processes may call this at once."""
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    with database.writing() as connection:
        database.dialect.lock_schema(connection)
        current = MigrationContext.configure(connection).get_current_revision()
        if current is not None and current not in known:
            raise ConflictError(
                f"The database has schema version {current}, from a later release. Upgrade recengine."
            )
        if current != known[0]:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
            database.dialect.guide_planner(connection)
    return known[0]
