"""`recengine scenarios`."""

from typing import TYPE_CHECKING, Any

import click

from app.cli import output
from app.cli.commands.datasets import report_deletion
from app.cli.commands.recommending import RULES
from app.cli.options import DATASET, Id, client_command, fields

if TYPE_CHECKING:
    from app.cli.client import Client

_SCENARIO = click.argument("scenario", type=Id())


def _report_all(stored: list[dict[str, Any]]) -> None:
    if not stored:
        output.say("There are no scenarios.")
        return
    names = ["id", "endpoint", "filter", "booster", "logic", "model"]
    output.table(names, ([scenario[name] for name in names] for scenario in stored))


@click.group()
def scenarios() -> None:
    """Store the filter, booster and model of a placement."""


@scenarios.command("list")
@DATASET
@client_command(_report_all)
def list_(client: "Client", dataset: str) -> Any:
    """List a dataset's scenarios."""
    return client.ask("GET", "/v1/datasets/{}/scenarios", dataset)


@scenarios.command()
@DATASET
@_SCENARIO
@client_command(output.facts)
def show(client: "Client", dataset: str, scenario: str) -> Any:
    """Show a scenario's rules."""
    return client.ask("GET", "/v1/datasets/{}/scenarios/{}", dataset, scenario)


@scenarios.command("set")
@DATASET
@_SCENARIO
@RULES
@click.option(
    "--endpoint",
    type=click.Choice(["items-to-user", "items-to-item", "users-to-user", "users-to-item"]),
    help="The kind of list that it is for. By default, the first.",
)
@client_command(output.facts)
def set_(client: "Client", dataset: str, scenario: str, **rules: Any) -> Any:
    """Create a scenario, or replace all of its rules."""
    body = fields(**rules)
    return client.ask("PUT", "/v1/datasets/{}/scenarios/{}", dataset, scenario, body=body)


@scenarios.command()
@DATASET
@_SCENARIO
@client_command(report_deletion)
def delete(client: "Client", dataset: str, scenario: str) -> Any:
    """Delete a scenario."""
    return client.ask("DELETE", "/v1/datasets/{}/scenarios/{}", dataset, scenario)
