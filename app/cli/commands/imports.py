"""`recengine imports`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from app.cli import transfers
from app.cli.exits import raise_for_job
from app.cli.following import follow, see_through
from app.cli.options import (
    DATASET,
    DETACH,
    JOB,
    PAGE,
    YES,
    client_command,
    confirm,
    fields,
    together,
)
from app.cli.reports import imports as reports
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
    click.option(
        "--user-column",
        metavar="NAME",
        help="A column's name or position, or '' for none. Usual names are found without it.",
    ),
    click.option("--item-column", metavar="NAME"),
    click.option("--value-column", metavar="NAME", help="Ratings, quantities or counts."),
    click.option("--timestamp-column", metavar="NAME"),
    click.option("--type-column", metavar="NAME", help="Event names, such as view or purchase."),
    click.option("--session-column", metavar="NAME"),
    click.option("--date-format", metavar="FORMAT", help="Such as DD/MM/YYYY or milliseconds."),
    click.option("--day-first", type=bool, help="Whether 01/02/2024 is in February."),
    click.option("--decimal-mark", type=click.Choice(".,"), help="With a comma, 1,200 is 1.2."),
)
EVENT_OPTIONS = together(
    click.option("--event-kind", metavar="KIND", help="Of every row, such as purchase or rating."),
    click.option("--event-names", help="What they mean, as in wink:view,logout:skip."),
    click.option(
        "--zero-is-unrated", is_flag=True, default=None, help="Read a rating of 0 as a view."
    ),
    click.option("--anonymous-ids", metavar="IDS", help="Those of nobody, such as NULL,guest."),
    click.option("--property-columns", metavar="NAMES", help="Those that describe the item."),
)
FILE_OPTIONS = together(
    click.option("--header", help="true, false, its line number, or names: user,item,rating."),
    click.option("--separator", help="What divides a line's cells."),
    click.option("--encoding", help="Such as utf-8 or latin-1."),
    click.option("--quotes", type=bool, help="Whether double quotes enclose cells."),
    click.option("--sheet", metavar="NAME", help="Of a workbook."),
    click.option("--member", metavar="NAME", help="The file to read in a zip."),
)
CATALOGUE_OPTIONS = together(
    click.option("--types", help="Of a catalogue's columns, as in price:double,notes:skip."),
    click.option("--set-separator", help="What divides the members of a set."),
)
_READ_OPTIONS = together(KIND, COLUMN_OPTIONS, EVENT_OPTIONS, FILE_OPTIONS, CATALOGUE_OPTIONS)
_FILE = click.argument("file", type=transfers.FILE)


def submit_file(client: "Client", dataset: str, file: Path, query: Mapping[str, Any]) -> Any:
    label = {} if file == transfers.STANDARD_STREAM else {"name": transfers.name_of(file)}
    return transfers.upload(client, "/v1/datasets/{}/imports", dataset, file, {**query, **label})


@click.group()
def imports() -> None:
    """Import files, preview them, and undo imports."""


@imports.command()
@DATASET
@_FILE
@_READ_OPTIONS
@DETACH
@client_command(job_reports.outcome, raise_for_job)
def add(client: "Client", dataset: str, file: Path, detach: bool, **options: Any) -> Any:
    """Import a file: all of it, or nothing. The file - is standard input."""
    return see_through(client, submit_file(client, dataset, file, fields(**options)), detach)


@imports.command()
@DATASET
@_FILE
@_READ_OPTIONS
@client_command(reports.preview, reports.raise_for_question)
def preview(client: "Client", dataset: str, file: Path, **options: Any) -> Any:
    """Show how a file would be read, storing nothing."""
    route = "/v1/datasets/{}/imports/preview"
    return transfers.upload(client, route, dataset, file, fields(**options))


@imports.command("list")
@DATASET
@PAGE
@client_command(reports.listing)
def list_(client: "Client", dataset: str, **page: int) -> Any:
    """List the imports that succeeded, newest first. 'jobs show' has each one's report."""
    return client.ask("GET", "/v1/datasets/{}/imports", dataset, query=page)


@imports.command()
@DATASET
@JOB
@YES
@DETACH
@client_command(job_reports.outcome, raise_for_job)
def undo(client: "Client", dataset: str, job: str, yes: bool, detach: bool) -> Any:
    """Take back an import. Events that another import also holds stay."""
    confirm(f"Remove from {dataset} what the import {job} added?", yes)
    undoing = client.ask("POST", "/v1/datasets/{}/imports/{}/undo", dataset, job)
    # An undo is not cancelled by Ctrl+C, which would leave it half done.
    return undoing if detach else follow(client, undoing)
