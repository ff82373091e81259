"""`recengine imports`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from app.cli import transfers
from app.cli.following import see_through
from app.cli.options import DATASET, DETACH, client_command, fields, together
from app.cli.reports import jobs as job_reports

if TYPE_CHECKING:
    from app.cli.client import Client

KIND = click.option(
    "--kind",
    type=click.Choice(["interactions", "items", "users"]),
    default="interactions",
    show_default=True,
    help="What the rows are.",
)
COLUMN_OPTIONS = together(
    click.option("--user-column", metavar="NAME", help="Columns with usual names need no option."),
    click.option("--item-column", metavar="NAME"),
    click.option("--value-column", metavar="NAME", help="Ratings, quantities or counts."),
    click.option("--timestamp-column", metavar="NAME"),
    click.option("--type-column", metavar="NAME", help="Event names, such as view or purchase."),
    click.option("--session-column", metavar="NAME"),
    click.option("--day-first", type=bool, help="Whether 01/02/2024 is in February."),
)
FILE_OPTIONS = together(
    click.option("--separator", help="What divides a line's cells."),
    click.option("--encoding", help="Such as utf-8 or latin-1."),
)
CATALOGUE_OPTIONS = together(
    click.option("--types", help="Of a catalogue's columns, as in price:double,notes:skip."),
    click.option("--set-separator", help="What divides the members of a set."),
)
_READ_OPTIONS = together(KIND, COLUMN_OPTIONS, FILE_OPTIONS, CATALOGUE_OPTIONS)
_FILE = click.argument("file", type=transfers.FILE)


def submit_file(client: "Client", dataset: str, file: Path, query: Mapping[str, Any]) -> Any:
    return transfers.upload(client, "/v1/datasets/{}/imports", dataset, file, query)


@click.group()
def imports() -> None:
    """Import files, preview them, and undo imports."""


@imports.command()
@DATASET
@_FILE
@_READ_OPTIONS
@DETACH
@client_command(job_reports.outcome, awaits_job=True)
def add(client: "Client", dataset: str, file: Path, detach: bool, **options: Any) -> Any:
    """Import a file: all of it, or nothing. The file - is standard input."""
    return see_through(client, submit_file(client, dataset, file, fields(**options)), detach)
