"""`recengine sources`."""

from typing import TYPE_CHECKING, Any

import click

from app.cli import output
from app.cli.commands.imports import CATALOGUE_OPTIONS, COLUMN_OPTIONS, EVENT_OPTIONS, KIND
from app.cli.exits import raise_for_job
from app.cli.following import see_through
from app.cli.options import DATASET, DETACH, Id, client_command, fields
from app.cli.reports import jobs as job_reports

if TYPE_CHECKING:
    from app.cli.client import Client

_NAME = click.argument("name", type=Id())
_OWN_FIELDS = ("url", "password", "table", "query", "kind", "refresh_column")


def _report_all(stored: list[dict[str, Any]]) -> None:
    if not stored:
        output.say("There are no sources.")
        return
    output.table(
        ["source", "=kind", "database", "reads", "read up to"],
        ([s["name"], s["kind"], s["url"], s["table"] or s["query"], s["readUpTo"]] for s in stored),
    )


@click.group()
def sources() -> None:
    """Import from PostgreSQL, and refresh what was imported."""


@sources.command("list")
@DATASET
@client_command(_report_all)
def list_(client: "Client", dataset: str) -> Any:
    """List a dataset's sources."""
    return client.ask("GET", "/v1/datasets/{}/sources", dataset)


@sources.command()
@DATASET
@_NAME
@client_command(output.facts)
def show(client: "Client", dataset: str, name: str) -> Any:
    """Show a source, and how far it has been read."""
    return client.ask("GET", "/v1/datasets/{}/sources/{}", dataset, name)


@sources.command("set")
@DATASET
@_NAME
@click.argument("url")
@click.option("--table", metavar="NAME", help="The table or view to read.")
@click.option("--query", metavar="SQL", help="A SELECT to read instead.")
@click.option("--refresh-column", metavar="NAME", help="A time that tells which rows are new.")
@click.option(
    "--password",
    prompt=True,
    prompt_required=False,
    hide_input=True,
    envvar="RECENGINE_SOURCE_PASSWORD",
    show_envvar=True,
    help="Without a value, it is asked for.",
)
@KIND
@COLUMN_OPTIONS
@EVENT_OPTIONS
@CATALOGUE_OPTIONS
@client_command(output.facts)
def set_(client: "Client", dataset: str, name: str, **options: Any) -> Any:
    """Create or replace a source at postgresql://USER@HOST/DATABASE. 'refresh' reads it."""
    body = fields(**{field: options.pop(field) for field in _OWN_FIELDS})
    body["options"] = fields(**options)
    return client.ask("PUT", "/v1/datasets/{}/sources/{}", dataset, name, body=body)


@sources.command()
@DATASET
@_NAME
@click.option("--full", is_flag=True, help="Read every row again.")
@DETACH
@client_command(job_reports.outcome, raise_for_job)
def refresh(client: "Client", dataset: str, name: str, full: bool, detach: bool) -> Any:
    """Import the source's new rows."""
    route = "/v1/datasets/{}/sources/{}/refresh"
    return see_through(
        client, client.ask("POST", route, dataset, name, query={"full": full}), detach
    )


@sources.command()
@DATASET
@_NAME
@client_command(lambda _: output.say("Deleted the source. What it imported stays."))
def delete(client: "Client", dataset: str, name: str) -> Any:
    """Forget a source and its password. What it imported stays."""
    return client.ask("DELETE", "/v1/datasets/{}/sources/{}", dataset, name)
