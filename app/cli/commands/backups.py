"""Commands that work on the service's storage itself, with the service's own settings."""

# ruff: noqa: PLC0415

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from app.services.backups import Report
    from app.services.service import Service


def _service(**changes: object) -> "Service":
    from app.infra.settings import Settings
    from app.services.service import Service

    return Service(Settings.from_environment().model_copy(update=changes))


def _tell(done: str, report: "Report") -> None:
    click.echo(f"{done}: {sum(report.rows.values()):,} rows and {report.artifacts:,} files.")
    if report.missing:
        raise click.ClickException(
            f"The artifact store lacks {len(report.missing):,} of the files that the database names, "
            f"such as {report.missing[0]}. Check RECENGINE_ARTIFACT_URL."
        )


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Save the database and the artifacts, even while serving."""
    from app.services import backups

    _tell(f"Wrote {file}", backups.back_up(_service(), file))


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Fill an empty database, and the artifact store, from a backup."""
    from app.services import backups

    _tell("Restored", backups.restore(_service(), file))


@click.command()
@click.argument("database_url", envvar="RECENGINE_NEW_DATABASE_URL")
@click.option("--artifacts", metavar="URL", help="Also copy the artifacts, to a folder or s3://...")
def move(database_url: str, artifacts: str | None) -> None:
    """Copy the database to another, as from SQLite to PostgreSQL.

    The new one must be empty, and the present one stays as it is. To keep a password off the
    command line, give the new one's URL as RECENGINE_NEW_DATABASE_URL.
    """
    from pydantic import SecretStr

    from app.services import backups
    from recengine.errors import InvalidInputError

    changes = {"artifact_url": artifacts} if artifacts else {}
    present = _service()
    try:
        new = _service(database_url=SecretStr(database_url), **changes)
    except InvalidInputError as error:  # which names a setting, where this user gave an argument
        message = str(error).replace("RECENGINE_DATABASE_URL", "The new database's URL")
        raise click.UsageError(message.replace("RECENGINE_ARTIFACT_URL", "--artifacts")) from None
    report = backups.move(present, new)
    _tell("Copied", report)
    if report.is_behind:
        raise click.ClickException(
            "The service took writes meanwhile, which the copy lacks. To lose none, stop the "
            "service and move again, into an empty database."
        )
    names = "RECENGINE_DATABASE_URL" + (" and RECENGINE_ARTIFACT_URL" if artifacts else "")
    click.echo(
        f"Now start the service with the new {names}. Later writes to the old are not copied."
    )
